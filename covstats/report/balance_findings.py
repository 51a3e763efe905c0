"""What weighting or matching did to the treatment groups, in sentences."""

from __future__ import annotations

from covstats.procedures.propensity.adjustment import NEGLIGIBLE
from covstats.procedures.propensity.covariate_balance import CovariateBalance
from covstats.prose import in_sentence, listing, name_and_unit
from covstats.report.voice import Voice


def balance(result: CovariateBalance, voice: Voice) -> str:
    found, style, after = result.numbers, voice.style, result.after
    if voice.hides(result.fewest, found["fewest"].min()):
        return ""
    controls, treated = map(style.count, after.sizes)
    text = f"After {result.noun}, there were {treated} treated patients and {controls} controls"
    if (after.effective.round() != after.sizes).any():
        controls, treated = map(style.count, after.effective.round())
        text += f", with effective sample sizes of {treated} and {controls}"
    sizes = found[["smd_before", "smd_after"]].abs()
    before, left = (style.number(largest, 2) for largest in sizes.max())
    largest = f"The largest standardised mean difference was {before} before, and {left} after"
    text += f". {voice.cited(largest)}"
    if unlike := [*dict.fromkeys(found["label"][sizes["smd_after"] > NEGLIGIBLE])]:
        named = listing(in_sentence(name_and_unit(label)[0]) for label in unlike)
        names = named if len(unlike) < 7 else f"{len(unlike)} variables"
        text += f" Differences above {style.number(NEGLIGIBLE, 1)} remained in {names}."
    return text
