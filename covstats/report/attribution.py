"""Which model each sentence of the methods is about, in a report that holds several."""

from collections.abc import Hashable, Sequence

from covstats.result import Record

# What makes a model. Its checks, effects and evaluations add sentences on other topics.
_DEFINING = {
    "outcome",
    "predictors",
    "predictor_forms",
    "selection",
    "imbalance",
    "model",
    "clusters",
    "tuning",
}


def attributed(records: Sequence[Record], places: Sequence[str]) -> list[Record]:
    """The records, with each model named after the table or figure that first shows it."""
    if any(method.model for record in records for method in record.methods):
        return [*records]  # a comparison has named its own
    models = [_model_of(record) for record in records]
    names: dict[Hashable, str] = {}
    for model, record, place in zip(models, records, places, strict=True):
        if model:
            analysis = record.samples[0].analysis
            names.setdefault(model, f"{analysis}, in {place}" if place else analysis)
    return [
        record.of_model(names[model]) if model and len(names) > 1 else record
        for model, record in zip(models, records, strict=True)
    ]


def _model_of(record: Record) -> Hashable:
    """What all the results of one model have in common; None for a result without a model."""
    if not record.samples or all(method.topic != "predictors" for method in record.methods):
        return None
    # Later sentences on missing data are about the patients in whom it was evaluated.
    missing = [method for method in record.methods if method.topic == "missing_data"][:1]
    return frozenset([*missing, *(m for m in record.methods if m.topic in _DEFINING)])
