"""`covstats report`: a STROBE report from a file and a formula."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import covstats as cs
from covstats import atomic
from covstats.cli import files

if TYPE_CHECKING:
    from covstats.api.fluent import Fit
    from covstats.result import Result

_MAX_CURVES = 6


def register(commands: Any) -> None:
    parser = commands.add_parser("report", help="write a report from a file and a formula")
    parser.set_defaults(run=run)
    files.add_file(parser)
    parser.add_argument("formula", help='"death ~ age + sex" or "Surv(days, death) ~ age + sex"')
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help=".html, .docx, .md, .tex, .xlsx or .txt"
    )
    parser.add_argument("--title", help="by default, the title of the table of estimates")
    parser.add_argument("--by", metavar="FACTOR", help="the groups of Table 1 and of the curves")
    parser.add_argument("--style", choices=["lancet", "jama", "nejm"])
    parser.add_argument(
        "--suppress-below", type=int, default=0, metavar="N", help="hide small counts"
    )
    parser.add_argument("--save", type=Path, metavar="MODEL", help="also write a model file")
    parser.add_argument(
        "--times", type=float, nargs="+", help="those at which the saved model's risks are exact"
    )
    parser.add_argument(
        "--keep-rows", action="store_true", help="save the model even as patient data"
    )
    files.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from covstats.formula import columns_in, is_call, parse, sides
    from covstats.render.style import printable

    files.refuse_overwriting(args.output, *args.file)
    if args.save:
        files.refuse_overwriting(args.save, *args.file)
        if atomic.located(args.save).resolve() == atomic.located(args.output).resolve():
            raise cs.OptionError("The report and the model need different names.")
    elif args.times or args.keep_rows:
        raise cs.OptionError("--times and --keep-rows go with --save model.covstats.")
    spec = (cs.cox if is_call(sides(args.formula)[0], "Surv") else cs.logistic)(args.formula)
    cohort = files.read_cohort(args, [*columns_in(parse(args.formula)), *filter(None, [args.by])])
    fit = spec.fit(cohort)
    if args.save:
        print(fit.save(args.save, times=args.times, keep_rows=args.keep_rows))
    title = args.title or fit.table().title
    report = cs.Report(title, "strobe", style=args.style, suppress_below=args.suppress_below)
    checks = fit.checks()
    print(report.add(cohort.flow(), *_results(fit, cohort, args.by), checks).save(args.output))
    for failure in checks.failures():
        print(f"covstats: check: {printable(failure)}", file=sys.stderr)


def _results(fit: Fit, cohort: cs.Cohort, by: str | None) -> Iterator[Result]:
    from covstats.api.regression_verbs import as_regression
    from covstats.formula import Name, columns_in, is_call
    from covstats.formula.syntax import Call

    formula, model = fit.formula, as_regression(fit.model, "A report").each[0]
    event = formula.outcome
    if fit.is_survival and isinstance(event, Call):
        event = event.children[-1]
    # Splines, logarithms and the like are described by the columns that they transform.
    described = [
        part
        for node, variable in zip(formula.variables, model.design.variables, strict=True)
        for part in (
            [node] if variable.levels or is_call(node, "I") else map(Name, columns_in(node))
        )
    ]
    if described:
        yield cs.table_one(" + ".join(map(str, described)), fit.training, by=by or str(event))
    yield fit
    if not fit.is_survival:
        yield fit.evaluate(cohort)
        return
    groups = (
        v.name for v in model.design.variables if v.binary or 1 < len(v.levels) <= _MAX_CURVES
    )
    curves = cs.kaplan_meier(f"{formula.outcome} ~ {by or next(groups, '1')}").fit(cohort)
    yield from (curves, curves.follow_up())
    if model.maximum.estimable.any():
        yield fit.concordance()
        if len(set(model.baseline.time)) > 1:
            yield fit.proportional_hazards()
