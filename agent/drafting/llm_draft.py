"""Checks in words: Claude drafts, the fixtures judge, and what is at fault goes back for repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langsmith import tracing_context

from ...errors import MacError
from ...prompts import load_prompt
from ...tools.clients.claude import Claude, Conversation, NoAnswer
from .llm_answer import DraftedAnswer, ExampleTable, as_draft
from .llm_context import briefing
from .proof import prove_quickly
from .proof.check_status import LETS_THROUGH
from .suite import CheckStatus, Draft, Subject

# One draft and two repairs.
ATTEMPTS = 3


@dataclass(frozen=True)
class Attempt:
    # With no tests unless the answer was accepted.
    draft: Draft
    conversation: Conversation[DraftedAnswer]
    answer: DraftedAnswer | None = None
    # What Claude must mend.
    problem: str = ""
    # Rows that an earlier test let through. A repair must catch these, and not bring easier ones.
    missed: list[ExampleTable] | None = None
    settled: bool = False


class DraftingState(TypedDict):
    attempts: list[Attempt]
    round: int


def draft_words(drafts: Sequence[Draft], subject: Subject, claude: Claude) -> list[Attempt]:
    """All the checks go round together, so that each round makes fixtures once."""
    steps = _Steps(subject)
    graph = StateGraph(DraftingState)
    graph.add_node("write", steps.write)
    graph.add_node("judge", steps.judge)
    graph.add_edge(START, "write")
    graph.add_edge("write", "judge")
    graph.add_conditional_edges("judge", _onward)
    system = load_prompt("draft")
    attempts = [Attempt(draft, claude.conversation(system, DraftedAnswer)) for draft in drafts]
    # A LANGSMITH_TRACING set for some other program would export the project's SQL.
    with tracing_context(enabled=False):
        return graph.compile().invoke({"attempts": attempts, "round": 0})["attempts"]


def _onward(state: DraftingState) -> str:
    return END if state["round"] == ATTEMPTS or all(each.settled for each in state["attempts"]) else "write"


@dataclass
class _Steps:
    subject: Subject

    def write(self, state: DraftingState) -> DraftingState:
        attempts = [each if each.settled else self._written(each) for each in state["attempts"]]
        return {"attempts": attempts, "round": state["round"] + 1}

    def judge(self, state: DraftingState) -> DraftingState:
        attempts = list(state["attempts"])
        compiled: dict[int, Draft] = {}
        for index, attempt in enumerate(attempts):
            if attempt.answer and not attempt.settled:
                try:
                    compiled[index] = as_draft(attempt.answer, attempt.draft.check, self.subject)
                except MacError as error:
                    attempts[index] = _faulty(attempt, str(error))
        tried = prove_quickly(self.subject, list(compiled.values())) if compiled else []
        for (index, draft), verdict in zip(compiled.items(), tried, strict=True):
            # A test that the model or the fixtures break is sound. Sending it back would invite a looser one.
            attempts[index] = (
                _faulty(attempts[index], verdict.reason)
                if verdict.status is CheckStatus.REJECTED
                else replace(attempts[index], draft=draft, settled=True)
            )
        return {"attempts": attempts, "round": state["round"]}

    def _written(self, attempt: Attempt) -> Attempt:
        check = attempt.draft.check.model_dump(include={"scope", "basis", "rule", "when"}, exclude_none=True)
        question = (
            f"That answer was refused. {attempt.problem}\nMend it, and keep to the whole rule."
            if attempt.problem
            else briefing(self.subject, {"check": check})
        )
        try:
            answer = attempt.conversation.ask(question)
        except NoAnswer as reason:
            unanswered = replace(attempt.draft, status=CheckStatus.NEEDS_MODEL, reason=str(reason))
            return replace(attempt, draft=attempt.draft if attempt.problem else unanswered, settled=True)
        if answer.form == "none":
            return replace(
                _faulty(attempt, f"Claude found no test for it: {answer.explanation}"), settled=True
            )
        return replace(
            attempt, answer=answer.model_copy(update={"failing": attempt.missed or answer.failing})
        )


def _faulty(attempt: Attempt, problem: str) -> Attempt:
    draft = replace(attempt.draft, status=CheckStatus.REJECTED, reason=problem)
    missed = attempt.answer.failing if attempt.answer and LETS_THROUGH in problem else attempt.missed
    return replace(attempt, draft=draft, answer=None, problem=problem, missed=missed)
