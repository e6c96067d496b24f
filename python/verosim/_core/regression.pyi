from typing import Any, TypeAlias

from verosim._base._run import Options
from verosim._data._tables import Floats
from verosim._fits._questions import Answer, Question
from verosim._formula._arrays import Design, Problem

__all__ = [
    "coefficient_dfs",
    "covariance",
    "figure_df",
    "fit",
    "is_nested",
    "is_unchanged",
    "predict",
    "profile",
    "reach",
    "toys",
]

_Covariances: TypeAlias = tuple[float, list[Floats]]
_Satterthwaite: TypeAlias = tuple[list[_Covariances], Floats, float]

def fit(problem: Problem, options: Options) -> dict[str, Any]: ...
def coefficient_dfs(satterthwaite: _Satterthwaite) -> list[float]: ...
def figure_df(satterthwaite: _Satterthwaite, gradient: list[float]) -> float: ...
def is_unchanged(
    problem: Problem, coefficients: list[float], effects: list[Floats], residuals: Floats
) -> bool: ...
def covariance(root: Floats) -> list[Floats]: ...
def predict(
    family_name: str,
    parts: list[tuple[Design, Floats]],
    offset: Floats | None,
    band: tuple[float, list[Design], bool, _Covariances, float, _Satterthwaite | None] | None,
    options: Options,
) -> list[Floats]: ...
def reach(level: float, df: float) -> float: ...
def profile(problem: Problem, question: Question, options: Options) -> Answer: ...
def is_nested(inner: Problem, outer: Problem) -> bool: ...
def toys(
    problems: list[Problem], repeats: int, seed: int, options: Options
) -> list[tuple[list[Floats], list[tuple[int, str]]]]: ...
