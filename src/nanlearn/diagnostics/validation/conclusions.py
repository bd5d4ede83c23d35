"""What the scores and curves come to, in plain words. Nothing is claimed that lies within its error bar."""

from collections.abc import Sequence
from itertools import groupby

from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.pages.wording import amount, count, estimate, risk, score, series, share, subgroup
from nanlearn.diagnostics.validation.scores import COVERAGE, COVERAGE_SLACK
from nanlearn.diagnostics.validation.subgroups import CLASS
from nanlearn.families.metrics import INTERCEPT, SLOPE

Words = tuple[str, str]
"""A headline and its detail."""

SURE_SLOPE, SURE_COVERAGE = 0.25, 0.2
"""To be called right, an interval must stay this close to the ideal."""
_FAULTS = {
    (SLOPE, "low"): "too extreme",
    (SLOPE, "high"): "too cautious",
    (INTERCEPT, "low"): "too high",
    (INTERCEPT, "high"): "too low",
}


def conclusions(content: Record) -> list[Record]:
    """Each has the `section` that supports it, a `headline` and a `detail`."""
    curves, written = content["curves"], [("scores", *_skill(content))]
    if curves:
        written += [("curves", *_worst_calibration(curves, len(content["table"]["classes"])))]
    written += [("curves", *usefulness(curve)) for curve in curves if len(curves) == 1 and "roc" in curve]
    written += [("scores", *words) for words in _subgroups(content)]
    if lines := [line for line in content["scores"] if line["metric"] == COVERAGE]:
        written += [("calibration", *_coverage(lines, content))]
    return as_records(written)


def as_records(written: Sequence[tuple[str, str, str]]) -> list[Record]:
    return [dict(zip(("section", "headline", "detail"), line, strict=True)) for line in written]


def overall(content: Record) -> dict[str, Record]:
    return {line["metric"]: line for line in content["scores"] if not line["by"]}


def _skill(content: Record) -> Words:
    scores, family, target = overall(content), content["family"], content["table"]["target"]
    told = [f"{name} {estimate(line)}" for name, line in scores.items()]
    detail = f"On {count(next(iter(scores.values()))['rows'], 'row')}: {series(told[:3])}."
    ranking = scores.get("AUC") or scores.get("concordance")
    if not (line := ranking or scores.get(family["explained"])):
        return f"These rows cannot show how well {target} is predicted, as it never varies.", detail
    if line["lower"] is None or line["lower"] <= (0.5 if ranking else 0):
        return f"The model does not clearly predict {target}.", detail
    if ranking:
        return f"The model's {line['metric']} for {target} is {score(line)}.", detail
    return f"The model explains {share(line['value'])} of the variation in {target}.", detail


def calibration(curve: Record) -> Words:
    scores = curve["scores"]
    subject, slope = "The risks" if "roc" in curve else "The predictions", scores.get(SLOPE)
    predicted, observed = (amount(curve[side], curve) for side in ("predicted", "observed"))
    told = [f"The mean is {predicted} predicted and {observed} observed."]
    if slope:
        told.insert(0, f"The calibration slope is {estimate(slope)}, where 1 is right.")
    if scores.get(INTERCEPT, {}).get("verdict"):
        told.insert(0, f"The calibration intercept is {estimate(scores[INTERCEPT])}, where 0 is right.")
    detail = " ".join(told)
    if faults := _faults(curve):
        return f"{subject} are {series(faults)}.", f"{detail} Recalibration can mend that."
    if off := _off_bins(curve):
        worst = max(off, key=lambda part: abs(part["observed"]["value"] - part["predicted"]))
        predicted, observed = amount(worst["predicted"], curve), amount(worst["observed"]["value"], curve)
        return f"{subject} are off in places: {predicted} is predicted where {observed} is observed.", detail
    if slope and slope["lower"] is not None and max(1 - slope["lower"], slope["upper"] - 1) < SURE_SLOPE:
        return f"{subject} are well calibrated.", detail
    return f"{subject} are not clearly off, but these rows are too few to be sure.", detail


def _faults(curve: Record) -> list[str]:
    keys = [(name, line["verdict"]) for name, line in curve["scores"].items()]
    return [_FAULTS[key] for key in keys if key in _FAULTS]


def _off_bins(curve: Record) -> list[Record]:
    return [part for part in curve["bins"] if part["observed"]["verdict"]]


def _worst_calibration(curves: Sequence[Record], n_classes: int) -> Words:
    if len(curves) == 1:
        return calibration(curves[0])
    tried = f"{'all' if len(curves) == n_classes else 'the commonest'} {len(curves)} classes"
    if not (off := [curve for curve in curves if _faults(curve) or _off_bins(curve)]):
        return "No class's risks are clearly off.", f"The curves show {tried}, each against the rest."
    told = [f"{series(_faults(curve) or ['off in places'])} for {curve['outcome']}" for curve in off]
    return f"The risks are off for {len(off)} of {tried.removeprefix('all ')}.", f"They are {series(told)}."


def ranking(curve: Record) -> Words:
    auc = curve["scores"]["AUC"]
    point = next(point for point in curve["roc"] if point["sensitivity"] >= 0.8)
    detail = (
        f"The AUC is {estimate(auc)}. To find {share(point['sensitivity'])} of the events takes flagging "
        f"{share(point['false_positive_rate'])} of the other rows."
    )
    if auc["lower"] is not None and auc["lower"] > 0.5:
        return f"A row with the event outranks one without in {share(auc['value'])} of pairs.", detail
    is_backwards = auc["upper"] is not None and auc["upper"] < 0.5
    return (
        "The ranking is backwards." if is_backwards else "The ranking is not clearly beyond chance.",
        detail,
    )


def usefulness(curve: Record) -> Words:
    def longest(verdict: str) -> str:
        runs = [
            list(run) for key, run in groupby(curve["decision"], lambda p: p["verdict"]) if key == verdict
        ]
        run = max(runs, key=len, default=[])
        # Among so many thresholds, one or two differ by chance.
        return " to ".join(risk(run[end]["threshold"]) for end in (0, -1)) if len(run) > 2 else ""

    better, worse = longest("high"), longest("low")
    gain = f"It clearly helps from {better}." if better else ""
    if worse:
        return (
            f"Acting on the risks does harm at thresholds from {worse}.",
            f"There, treating all or none does better. {gain}".strip(),
        )
    if better:
        return (
            f"Acting on the risks helps at thresholds from {better}.",
            "There it beats treating all or none.",
        )
    return (
        "Acting on the risks does not clearly help.",
        "It gains no more than chance over treating all or none.",
    )


def coverage_by_prediction(curve: Record, level: float) -> Words:
    worst = min(
        curve["bins"], key=lambda part: (part["coverage"]["verdict"] != "low", part["coverage"]["value"])
    )
    where, held = amount(worst["predicted"], curve), share(worst["coverage"]["value"])
    if worst["coverage"]["verdict"] == "low":
        return (
            f"The intervals fall short for predictions near {where}.",
            f"They hold {held} there, not {share(level)}.",
        )
    return (
        "The intervals do not clearly fall short anywhere.",
        f"Their lowest coverage is {held}, for predictions near {where}.",
    )


def _subgroups(content: Record) -> list[Words]:
    """A fault of all the rows is no news in a subgroup, unless it is clearly worse there."""
    whole = overall(content)

    def is_news(line: Record) -> bool:
        usual = whole.get(line["metric"])
        if not usual or usual["verdict"] != line["verdict"]:
            return True
        return bool(
            line["upper"] < usual["lower"] if line["verdict"] == "low" else line["lower"] > usual["upper"]
        )

    lines = [line for line in content["scores"] if line["by"] and line["metric"] in (SLOPE, INTERCEPT)]
    if not (off := [line for line in lines if line["verdict"] and is_news(line)]):
        return []
    told = [
        f"For {subgroup(line)}, predictions are {_FAULTS[line['metric'], line['verdict']]}, with a "
        f"{line['metric']} of {estimate(line)}."
        for line in off[:3]
    ]
    return [(f"Calibration is off for {series(list(dict.fromkeys(map(subgroup, off))))}.", " ".join(told))]


def _coverage(lines: Sequence[Record], content: Record) -> Words:
    """The promise counts as kept only if it is for every class and every other subgroup."""
    (whole, *parts), level = lines, content["level"]
    subject = f"The {100 * level:g}% {content['family']['ranges']}"
    parts.sort(key=lambda line: (line["verdict"] != "low", line["value"]))
    detail = f"They hold the truth in {score(whole)} of all rows"
    if parts and parts[0]["verdict"] == "low":
        detail += f", but in {estimate(parts[0])} for {subgroup(parts[0])}"
    elif parts:
        detail += f". The lowest is {estimate(parts[0])}, for {subgroup(parts[0])}"
    if whole["verdict"] == "low":
        return f"{subject} fall short.", f"{detail}."
    if short := [subgroup(line) for line in parts if line["verdict"] == "low"]:
        return f"{subject} fall short for {series(short)}.", f"{detail}."
    if low := [subgroup(line) for line in parts or lines if line["value"] < level - COVERAGE_SLACK]:
        return f"{subject} may fall short for {series(low)}.", f"{detail}. That may be chance."
    if "low" in [
        part.get(COVERAGE, {}).get("verdict") for curve in content["curves"] for part in curve["bins"]
    ]:
        return coverage_by_prediction(content["curves"][0], level)
    seen = {line["group"] for line in lines if line["by"] == CLASS}
    unsure = [subgroup(line) for line in lines if (line["lower"] or 0) < level - SURE_COVERAGE]
    if subgroup(whole) in unsure:
        return f"{subject} seem to hold, but these rows are too few to tell.", f"{detail}."
    if unsure := unsure + [f"class {name}" for name in content["table"]["classes"] if name not in seen]:
        return f"{subject} seem to hold, but {series(unsure)} had too few rows to tell.", f"{detail}."
    if whole["verdict"] == "high" and all(line["value"] >= level for line in parts):
        return f"{subject} are on the safe side.", f"{detail}."
    return f"{subject} keep their promise.", f"{detail}."
