"""An unfitted estimator by name, so that its library is imported only to fit it."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# Where the libraries document their classes, if not in the package around a private module.
_PUBLIC = {"xgboost.sklearn": "xgboost"}


@dataclass(frozen=True)
class Recipe:
    path: str  # as in "sklearn.svm.SVC"
    settings: Mapping[str, Any]

    def get_params(self) -> dict[str, Any]:
        """As an estimator's, with those of the estimators inside it."""
        inner = {
            f"{name}__{key}": value
            for name, part in self.settings.items()
            if isinstance(part, Recipe)
            for key, value in part.get_params().items()
        }
        return dict(sorted({**self.settings, **inner}.items()))

    def __sklearn_clone__(self) -> Any:
        """What scikit-learn's `clone` gives. It leaves out settings that the library retired."""
        from sklearn.base import clone

        module, _, name = self.path.rpartition(".")
        kind = getattr(importlib.import_module(module), name)
        known = kind().get_params(deep=False)
        return kind(
            **{
                name: clone(value, safe=False)
                for name, value in self.settings.items()
                if name in known and not (isinstance(value, str) and value == "deprecated")
            }
        )


def path_of(estimator: Any) -> str:
    """The name under which its class is documented, which outlasts its private module's."""
    if isinstance(estimator, Recipe):
        return estimator.path
    return public_path(type(estimator).__module__, type(estimator).__name__)


def public_path(module: str, name: str) -> str:
    if module.startswith(("sklearn.", "sksurv.")):
        module = ".".join(module.split(".")[:2])
    return f"{_PUBLIC.get(module, module)}.{name}"
