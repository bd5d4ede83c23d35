"""What the findings come to, in plain words. Nothing is claimed that lies within its error bar."""

from nanlearn.diagnostics.comparison import AUTO
from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.pages.wording import change, count, estimate, relative, score, series, share
from nanlearn.diagnostics.strategies import CONSTANT
from nanlearn.diagnostics.targets import clear_sign
from nanlearn.diagnostics.validation import conclusions as validation
from nanlearn.diagnostics.validation.conclusions import Words
from nanlearn.diagnostics.validation.scores import COVERAGE

SLIGHT = 0.02
"""A relative rise in loss that few would notice."""


def conclusions(content: Record) -> list[Record]:
    """Those of Auto's validation, and then the table's own."""
    has_gaps = content["gaps"]["missing_cells"] > 0
    writers = [("comparison", _later)] if content["later"] else []
    writers += [("importance", _importance), ("comparison", _rivals)]
    writers += [("signal", _signal), ("signal", _hiding)] if has_gaps else []
    writers += [("outages", _outages), ("levers", _rows_or_gaps)]
    written = [(section, *write(content)) for section, write in writers]
    return validation.conclusions(content) + validation.as_records(written)


def _size(paired: Record) -> str:
    return change(abs(relative(paired)), sign="")


def _later(content: Record) -> Words:
    later, usual = validation.overall(content["later"]), validation.overall(content)
    names = [name for name in later if name in usual and (name == next(iter(later)) or name == COVERAGE)]
    line = later[names[0]]
    is_apart = line["lower"] is not None and not line["lower"] <= usual[names[0]]["value"] <= line["upper"]
    told = [f"{name} is {estimate(later[name])} against {score(usual[name])}" for name in names]
    headline = f"On later rows the {names[0]} is {'' if is_apart else 'not clearly '}different."
    if later.get(COVERAGE, {}).get("verdict") == "low":
        headline += f" The {content['family']['ranges']} fall short on them."
    return headline, f"On {line['rows']:,} of {line['group']}, from a fit on those before, {series(told)}."


def _importance(content: Record) -> Words:
    clear = [line for line in content["importance"] if line["importance"] > (line["margin"] or 1)][:3]
    if not clear:
        return "No column clearly helps.", "Each one's importance is within its error bar."
    names, shares = (
        [line["column"] for line in clear],
        [change(line["importance"], sign="") for line in clear],
    )
    plural = "" if clear[1:] else "s"
    # A column that is within its error bar may rank above these.
    claim = (
        f"matter{plural} most" if clear == content["importance"][: len(clear)] else f"clearly help{plural}"
    )
    return (
        f"{series(names)} {claim}.",
        f"{'It removes' if plural else 'They remove'} {series(shares)} of the {content['family']['loss']}.",
    )


def _rivals(content: Record) -> Words:
    rivals = [line for line in content["comparison"] if line["strategy"] not in (AUTO, CONSTANT)]
    best, loss = rivals[0], content["family"]["loss"]
    if better := [line for line in rivals if line["verdict"] == "better"]:
        return (
            f"Auto is beaten here by {better[0]['strategy']}.",
            f"Its {loss} is {_size(better[0])} lower, which is more than the error bar.",
        )
    if tied := [line["strategy"] for line in rivals if line["verdict"] != "worse"]:
        n_worse = len(rivals) - len(tied)
        worse = f", {count(n_worse, 'is', 'are')} clearly worse," if n_worse else ","
        is_first = content["comparison"][0]["strategy"] == AUTO
        return (
            f"Auto comes first, with {tied[0]} close behind."
            if is_first
            else f"Auto is level with {tied[0]}.",
            f"Of {len(rivals)} other strategies, none is clearly better{worse} and "
            f"{count(len(tied), 'is', 'are')} too close to call.",
        )
    return (
        f"Auto beats all {len(rivals)} other strategies.",
        f"The {loss} of the nearest, {best['strategy']}, is {_size(best)} higher.",
    )


def _signal(content: Record) -> Words:
    alone, added = content["signal"]["alone"], content["signal"]["added"]
    loss, beyond = content["family"]["loss"], ""
    if clear_sign(added) < 0:
        beyond = f"Added to a linear model of the recorded values, they lower its {loss} by {_size(added)}."
    elif added["difference"]:
        beyond = "Gaps in numeric columns add nothing clear to a linear model of the recorded values."
    if clear_sign(alone) < 0:
        return (
            "The gaps themselves predict the target.",
            f"Knowing only which cells are empty removes {_size(alone)} of the {loss}. {beyond}".strip(),
        )
    if clear_sign(added) < 0:
        return "Beside the values, the gaps say something of the target.", beyond
    return (
        "There is no clear sign that the gaps predict the target.",
        "Knowing only which cells are empty does not clearly beat a constant.",
    )


def _hiding(content: Record) -> Words:
    named = {
        side: [line["column"] for line in content["columns"] if line["hides"] == side]
        for side in ("high", "low", "unclear", "no sign")
    }
    if claims := [f"{side} values in {series(named[side])}" for side in ("high", "low") if named[side]]:
        n_hiding = len(named["high"] + named["low"])
        return (
            f"{count(n_hiding, 'column seems', 'columns seem')} to hide extreme values.",
            f"The gaps look like {', and '.join(claims)}, if each was normal before its gaps.",
        )
    if named["unclear"]:
        return (
            "No column clearly hides its high or low values.",
            f"There are hints in {series(named['unclear'])}, but skew or other columns could explain them.",
        )
    if named["no sign"]:
        return (
            "No column shows signs of hiding its high or low values.",
            "The test takes columns to be normal, and no table can rule it out.",
        )
    return (
        "Whether columns hide their high or low values was not tested.",
        "That takes columns of numbers with enough gaps, in a table that is not too wide.",
    )


def _outages(content: Record) -> Words:
    outages = content["outages"][1:]
    coverages = [line["coverage"] for line in outages if "coverage" in line]
    least = f"The lowest coverage in any outage is {share(min(coverages))}." if coverages else ""
    if not (costly := [line for line in outages if clear_sign(line) > 0]):
        return "No outage tried would clearly hurt.", least
    if relative(outages[0]) < SLIGHT:
        worst = f"At worst, losing {outages[0]['unavailable']}, the {content['family']['loss']} would rise"
        return "No outage tried would hurt much.", f"{worst} by {_size(outages[0])}. {least}"
    return (
        f"Losing {costly[0]['unavailable']} would {'hurt most' if costly[0] is outages[0] else 'hurt'}.",
        f"The {content['family']['loss']} would rise by {_size(costly[0])}. {least}",
    )


def _rows_or_gaps(content: Record) -> Words:
    costs, loss = content["levers"], content["family"]["loss"]
    rows, gaps = (change(relative(costs[name])) for name in ("half_the_rows", "twice_the_gaps"))
    if not content["gaps"]["missing_cells"]:
        helps = clear_sign(costs["half_the_rows"]) > 0
        headline = "More rows would help." if helps else "More rows would not clearly help."
        return headline, f"Half the rows changes the {loss} by {rows}. There are no gaps to fill."
    headlines = {
        "rows": "More rows should help more than fewer gaps.",
        "gaps": "Fewer gaps should help more than more rows.",
        "either": "It is too close to call between more rows and fewer gaps.",
        "neither": "Neither more rows nor fewer gaps would clearly help.",
    }
    detail = f"Half the rows changes the {loss} by {rows}, and twice the gaps by {gaps}."
    return headlines[costs["verdict"]], detail
