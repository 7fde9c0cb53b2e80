"""Claude's note for one finding: written, checked against the evidence, and only then applied."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType

from pydantic import BaseModel, Field

from ...prompts import load_prompt
from ...tools.clients.claude import Claude, Tool
from ..incidents.causes import same_cause
from ..incidents.findings import Cause, CauseKind, Claim, Confidence, Evidence, Finding, Note
from .claude_cause import Tie
from .grounding import mentions, ungrounded

_HEADLINE_LENGTH = 150
_SENTENCE_LENGTH = 240
_CLAIMS = 3
# Sixty failures with one cause tell Claude no more than twenty, at three times the price.
_FAILURES_SHOWN = 20

_CERTAIN = r"confirm(?:ed|s)|prove[dns]|proof|definite(?:ly)?|certain(?:ly|ty)|undoubtedly|conclusive(?:ly)?"
_CERTAIN += r"|clearly|obviously|(?:no|without(?: a)?|beyond) doubt|is certain|for (?:sure|certain)"
_CAUSAL = r"caus(?:ed|es|ing)|because|due to|cause (?:is|was)(?! not| unknown| unclear)|explains"
_DOUBT = r"not|no|nothing|cannot|\w+n['’]t|if|once|until|whether"
_REMOVAL = (
    r"de-?dup(?:e|licate)|truncate|(?:remove|delete|drop|purge)(?: [\w,.]+){0,3}? (?:rows|records|duplicates)"
)
_HEDGE = r"may|might|could|possibl[ey]|perhaps|unknown|unclear"


class DraftNote(BaseModel, frozen=True, defer_build=True):
    """The cause, and the words of its note."""

    origin: str | None = Field(description="The node where things first go wrong, as the finding names it.")
    kind: CauseKind
    column: str | None = Field(description="The origin's own name for the column at fault, if one is.")
    headline: Claim = Field(description=f"One sentence of at most {_HEADLINE_LENGTH} characters.")
    explanation: tuple[Claim, ...] = Field(
        description=f"At most {_CLAIMS} claims, each of at most {_SENTENCE_LENGTH} characters."
    )
    next_step: str = Field(description=f"At most {_SENTENCE_LENGTH} characters.")


class NoteWriter:
    """`evidence` returns all that is known so far, which `tools` add to, as they do to `ties`.

    `nodes` maps labels to ids.
    """

    def __init__(
        self,
        claude: Claude,
        finding: Finding,
        evidence: Callable[[], Sequence[Evidence]],
        tools: Sequence[Tool],
        names: Collection[str],
        nodes: Mapping[str, str],
        ties: Mapping[str, Tie] = MappingProxyType({}),
        accepted: Collection[Cause] = (),
    ) -> None:
        self._author = claude.model
        self._finding = finding
        self._live_evidence = evidence
        self._names = names
        self._ties = ties
        self._accepted = accepted
        # A test that was changed is its own origin.
        self._ids = {failure.label: failure.check for failure in finding.failures} | dict(nodes)
        self._labels = {node: label for label, node in self._ids.items()}
        self._conversation = claude.conversation(load_prompt("triage"), DraftNote, tools)

    def write(self, problems: Sequence[str] = ()) -> DraftNote:
        """A first draft or, given the last one's problems, a corrected one. Raises NoAnswer."""
        if not problems:
            return self._conversation.ask(self._brief())
        listed = "\n".join(f"- {problem}" for problem in problems)
        return self._conversation.ask(f"The note failed its check. Send it again with these fixed:\n{listed}")

    def verify(self, draft: DraftNote) -> list[str]:
        """What keeps the draft from being sent, in words that Claude can act on."""
        evidence, cause = self._evidence(), self._cause(draft)
        problems = list(self._cause_problems(draft, cause))
        advice = _unless_after(_REMOVAL, _DOUBT + "|before", draft.next_step)
        if advice and cause.confidence is not Confidence.CONFIRMED:
            problems.append(f'next_step: "{advice}" removes rows, which only a confirmed cause may advise.')
        if len(draft.explanation) > _CLAIMS:
            problems.append(f"explanation: Keep it to {_CLAIMS} claims.")
        # A next step may also name what the note shows anyway, such as the check to run again.
        shown = [*self._finding.path, *(failure.label for failure in self._finding.failures)]
        wider = [*evidence, Evidence(id="", says="; ".join([*shown, self._finding.note.next_step]))]
        next_step = Claim(text=draft.next_step, evidence=tuple(item.id for item in wider))
        for part, claim, grounds, length in (
            ("headline", draft.headline, evidence, _HEADLINE_LENGTH + self._allowance(cause)),
            *(
                (f"explanation {n}", c, evidence, _SENTENCE_LENGTH)
                for n, c in enumerate(draft.explanation, 1)
            ),
            ("next_step", next_step, wider, _SENTENCE_LENGTH),
        ):
            reasons = [*ungrounded(claim, grounds, self._names), *_overclaims(claim.text, cause.confidence)]
            if not 0 < len(claim.text.strip()) <= length:
                reasons.append(f"It has {len(claim.text.strip())} characters; give it from 1 to {length}.")
            problems += [f"{part}: {reason}" for reason in reasons]
        return problems

    def apply(self, draft: DraftNote) -> Finding:
        """The finding in the words of a draft that `verify` has passed."""
        cause = self._cause(draft)
        note = Note(
            author=self._author,
            headline=draft.headline,
            explanation=draft.explanation,
            next_step=draft.next_step,
        )
        changes = {"cause": cause, "note": note, "evidence": self._evidence()}
        if cause != self._finding.cause:
            changes |= self._around_new_cause(draft, cause)
        return self._finding.model_copy(update=changes)

    def _brief(self) -> str:
        finding = self._finding
        failures = sorted(finding.failures, key=lambda failure: -failure.tier.rank)[:_FAILURES_SHOWN]
        fields = {"label", "what", "status", "size", "message"}
        brief = {
            "failures": [
                failure.model_dump(include=fields, exclude_none=True)
                | {"on": [self._label(subject) for subject in failure.subjects]}
                for failure in failures
            ],
            "failures_in_all": len(finding.failures),
            "ranked_cause": finding.cause.model_dump() | {"origin": self._label(finding.cause.origin)},
            # Not the SQL: it may quote values, and a claim can take nothing from it.
            "evidence": [
                {"id": e.id, "about": self._label(e.node), "says": e.says} for e in self._evidence()
            ],
            "ruled_out": [claim.model_dump() for claim in finding.ruled_out],
            "blind_spots": finding.blind_spots,
            "path": finding.path,
            "plain_note": finding.note.model_dump(include={"headline", "explanation", "next_step"}),
        }
        return json.dumps(brief, ensure_ascii=False)

    def _evidence(self) -> tuple[Evidence, ...]:
        return tuple({item.id: item for item in (*self._finding.evidence, *self._live_evidence())}.values())

    def _label(self, node: str | None) -> str | None:
        return node and self._labels.get(node, node)

    def _allowance(self, cause: Cause) -> int:
        """A headline must name the origin, so a very long name is not held against it."""
        return max(len(self._label(cause.origin) or "") - _HEADLINE_LENGTH // 3, 0)

    def _cause(self, draft: DraftNote) -> Cause:
        ranked = self._finding.cause
        origin = self._ids.get(draft.origin, draft.origin) if draft.origin else None
        named = Cause(kind=draft.kind, origin=origin, column=draft.column or None)
        is_same = named == ranked.model_copy(update={"confidence": named.confidence})
        return ranked if is_same else named.model_copy(update={"confidence": Confidence.LIKELY})

    def _support(self, draft: DraftNote, cause: Cause) -> list[Evidence]:
        """The headline's evidence about the origin."""
        cited = (item for item in self._evidence() if item.id in draft.headline.evidence)
        return [item for item in cited if cause.origin and item.node == cause.origin]

    def _cause_problems(self, draft: DraftNote, cause: Cause) -> Iterator[str]:
        ranked, label = self._finding.cause, self._label(cause.origin)
        if cause != ranked:
            support = self._support(draft, cause)
            if ranked.confidence is Confidence.CONFIRMED:
                yield "cause: It is confirmed. Keep the origin, kind and column of ranked_cause."
            elif any(same_cause(cause, each) for each in self._accepted):
                # Under that cause the failure would pass for the one that somebody let through.
                yield "cause: That cause was accepted earlier, and naming it would release data. Keep ranked_cause."
            elif not support or cause.kind is CauseKind.UNKNOWN:
                yield (
                    "cause: To depart from ranked_cause, give a kind and an origin, "
                    "and cite evidence about that origin in the headline."
                )
            elif not any(self._ties[item.id].bears_out(cause) for item in support if item.id in self._ties):
                yield (
                    f"cause: No probe that the headline cites ties {cause.kind} in {label} to the failure. "
                    "Cite a what_if, failing_slice or code_change that does, or keep ranked_cause."
                )
            elif cause.column and not any(mentions(item.says, cause.column) for item in support):
                yield f'cause: The headline\'s evidence about {label} has no column "{cause.column}".'
        if label and not mentions(draft.headline.text, label):
            yield f"headline: It must name the origin, {label}."

    def _around_new_cause(self, draft: DraftNote, cause: Cause) -> dict[str, object]:
        """The query, path and chart were chosen for the ranked cause, and would now point the wrong way."""
        finding, label = self._finding, self._label(cause.origin)
        support = self._support(draft, cause)
        about_origin = {item.id for item in self._evidence() if item.node == cause.origin}
        counts = finding.row_counts
        return {
            "confirm_sql": next((item.sql for item in support if item.sql), None),
            "path": finding.path[finding.path.index(label) :] if label in finding.path else (),
            "row_counts": counts if counts and counts.label == label else None,
            "ruled_out": tuple(
                claim for claim in finding.ruled_out if about_origin.isdisjoint(claim.evidence)
            ),
        }


def _overclaims(text: str, confidence: Confidence) -> Iterator[str]:
    if confidence is Confidence.CONFIRMED:
        return
    for clause in re.split(r"[,;:.]\s", text):
        found = _unless_after(_CERTAIN, _DOUBT, clause)
        if not found and confidence is Confidence.UNKNOWN:
            found = _unless_after(_CAUSAL, f"{_DOUBT}|{_HEDGE}|what|which", clause)
        if found:
            yield f'"{found}" is surer than the cause, whose confidence is {confidence}.'


def _unless_after(words: str, softeners: str, clause: str) -> str | None:
    match = re.search(rf"\b(?:{words})\b", clause, re.IGNORECASE)
    if match and not re.search(rf"\b(?:{softeners})\b", clause[: match.start()], re.IGNORECASE):
        return match[0]
    return None
