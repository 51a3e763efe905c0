"""The verbs of a fit that weigh an exposure: unmeasured confounding, synergy and burden."""

from __future__ import annotations

from typing import Any

from covstats.api.regression_verbs import as_regression
from covstats.api.survival_verbs import SurvivalVerbs
from covstats.effects import attributable, e_values, joint_effects
from covstats.result import Summary


class PublicHealthVerbs(SurvivalVerbs):
    def e_value(self, exposure: str, *, rare: bool | None = None) -> Summary:
        """How strong an unmeasured confounder must be to explain the exposure's estimate away.

        Its `.tidy()` has a row for the estimate, and then one for its confidence limit.

        Args:
            exposure: a term of the model.
            rare: whether odds and hazard ratios are nearly risk ratios: by default, if under 15%
                had the event. Set it for a case-control study of a rare disease.

        >>> fit.e_value("treated")
        """
        return e_values.e_value(as_regression(self.model, "e_value()"), exposure, rare)

    def interaction(
        self, first: str, second: str, *, time: float | None = None, rare: bool | None = None
    ) -> Summary:
        """The joint effects of two exposures, and their relative excess risk due to interaction.

        Args:
            first, second: factors or yes/no variables. The model need not hold their product.
            time: for a survival model, compare standardised risks by then.
            rare: as in `e_value`. If a yes/no outcome is not, its standardised risks are compared.

        >>> fit.interaction("smoking", "sex")
        """
        model = as_regression(self.model, "interaction()")
        return joint_effects.interaction(model, (first, second), time, rare)

    def attributable_fraction(
        self,
        exposure: str,
        at: Any = None,
        *,
        time: float | None = None,
        case_control: bool = False,
    ) -> Summary:
        """The share of events that would go if everyone had the exposure's reference level.

        Args:
            exposure: the column that is set.
            at: another value for everyone to have. A number needs one.
            time: for a survival model, the horizon.
            case_control: take it from the cases' odds ratios, as in matched sets, since the
                sample's risks mean nothing.

        >>> fit.attributable_fraction("smoking")
        """
        model = as_regression(self.model, "attributable_fraction()")
        return attributable.attributable_fraction(model, exposure, at, time, case_control)
