"""Writing and reading a model file."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from covstats import atomic
from covstats.core.model import Model, checked_times
from covstats.errors import CovstatsError, FileError
from covstats.procedures.points.score_model import ScoreCard
from covstats.quiet import silenced
from covstats.saving import envelope
from covstats.saving.codec import decode, encode
from covstats.saving.privacy import Censor


def save(
    model: Model, path: str | Path, times: Any, keep_rows: bool, trust: Collection[str]
) -> Path:
    """The file is written only once it has been read back, so a saved model always loads."""
    horizons = [] if times is None or np.size(times) == 0 else checked_times(times).tolist()
    horizons.extend(model.times if isinstance(model, ScoreCard) else ())
    for time in horizons:
        model.check_time(time)
    content = envelope.sealed(_encoded(model, keep_rows, horizons))
    try:
        _restored(content, trust)
    except FileError as error:
        raise FileError(f"The model was not saved, since it would not load. {error}") from error
    return atomic.write(path, content)


def as_shared(model: Model, times: Sequence[float]) -> Model:
    """All that a safe file would hold of the model."""
    return decode(_encoded(model, False, times), ())


def _encoded(model: Model, keep_rows: bool, times: Sequence[float]) -> Any:
    lean = replace(model.without_rows(), kept_ranges=model.ranges)
    with silenced():  # XGBoost repeats those of its fitting
        return encode(lean, Censor(model, keep_rows, times))


def load(path: str | Path, trust: Collection[str]) -> Model:
    try:
        return _restored(envelope.read(atomic.located(path)), trust)
    except FileError as error:
        raise FileError(f"Cannot load {path}. {error}") from error


def _restored(content: bytes, trust: Collection[str]) -> Model:
    try:
        with silenced():
            model = decode(envelope.opened(content), [trust] if isinstance(trust, str) else trust)
            if not isinstance(model, Model):
                raise ValueError("it holds no fit")
            # These need most of the parts to agree with each other.
            str(model.table()), model.columns, model.record().methods
    except FileError:
        raise
    except Exception as error:  # a damaged file can fail in any way
        reason = error if isinstance(error, CovstatsError | ValueError) else repr(error)
        raise FileError(f"The file is damaged: {str(reason)[:200].rstrip('.')}.") from error
    return model
