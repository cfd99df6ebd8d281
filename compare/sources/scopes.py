"""An op's path of JAX scopes, such as `jit(step)/transpose(jvp(layer_3))/attn/dot_general`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from ...basics.errors import InputError, suggestion

_TRANSFORMS = {"jvp", "transpose", "vmap", "pmap", "checkpoint", "remat", "linearize"}
_PLUMBING = re.compile(
    r"->|^(while|body|cond|closed_call|shard_map|checkpoint|rematted_computation)?$"
)
_TOKEN = re.compile(r"(\w*)\(|[)/]")
_LAYER_NUMBER = re.compile(r"(?<=[_.\-\[])\d+(?![^\W_])|(?<=[a-zA-Z]{4})\d+$|^\d+$")


def _split(scope: str, *, bare: bool) -> list[str]:
    """`bare` takes `jvp(` and its like off the names that they wrap."""
    segments, kept, at = [""], list[bool](), 0
    for token in _TOKEN.finditer(scope):
        segments[-1] += scope[at : token.start()]
        at = token.end()
        if token[0] == "/" and not any(kept):
            segments.append("")
        elif token[0].endswith("("):
            kept.append(not (bare and token[1] in _TRANSFORMS))
            segments[-1] += token[0] * kept[-1]
        elif token[0] == "/" or not kept or kept.pop():
            segments[-1] += token[0]
    segments[-1] += scope[at:]
    return [segment for segment in segments if segment]


@lru_cache(maxsize=1 << 16)
def path_of(scope: str | None) -> tuple[str, ...]:
    """The scopes around an op, outermost first. Of ops that XLA merged, the first one's."""
    return tuple(_split((scope or "").partition(";")[0], bare=True)[:-1])


def without_layer_numbers(name: str) -> str:
    """`layer_3` is `layer_*`, and `fc2` stays."""
    return _LAYER_NUMBER.sub("*", name)


@lru_cache(maxsize=1 << 16)
def layer_of(scope: str | None) -> str:
    """What an op shares with the same op of the other layers."""
    return "/".join(map(without_layer_numbers, path_of(scope)))


def plain_names(path: Iterable[str]) -> list[str]:
    """Without what JAX adds: loops, calls, `jit(` and the subscripts of an einsum."""
    return [re.sub(r"jit\(([^()]*)\)", r"\1", name) for name in path if not _PLUMBING.search(name)]


def stem_of(op_name: str) -> str:
    return re.sub(r"[.\d]+$", "", op_name)


@lru_cache(maxsize=1 << 14)
def phase_of(scope: str | None) -> str | None:
    """`other` is outside autodiff: the optimizer, or all of a program that has no gradient."""
    if not scope:
        return None
    scope = scope.partition(";")[0]
    if "rematted_computation" in scope:
        return "recompute"
    if re.search(r"(^|[/(])(transpose\(|gradient_tape/|gradients(_\d+)?/)", scope):
        return "backward"
    return "forward" if "jvp(" in scope else "other"


class ScopePattern:
    """Whole segments in a row, anywhere in a path. Each may be a glob."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling
        self._segments = _split(spelling.strip(), bare=False)
        if not self._segments:
            raise InputError(
                f"--scope {spelling!r}: expected a path of scopes, such as layer_0/mlp"
            )
        # One who writes `jvp(layer_0)` means the forward pass alone.
        self._bare = self._segments == _split(spelling.strip(), bare=True)
        self._found: dict[str, str | None] = {}

    def instance(self, scope: str | None) -> str | None:
        """The path up to the end of the match; None where there is no match."""
        if scope and scope not in self._found:
            paths = (_split(part, bare=self._bare) for part in scope.split(";"))
            self._found[scope] = next(filter(None, map(self._prefix, paths)), None)
        return self._found[scope] if scope else None

    def refusal(self, scopes: Iterable[str | None]) -> InputError:
        known = {segment for scope in set(scopes) for segment in path_of(scope)}
        unknown = next((name for name in self._segments if name not in known), self.spelling)
        return InputError(
            f"--scope {self.spelling}: no op is under it; {suggestion(unknown, known)}"
        )

    def _prefix(self, path: list[str]) -> str | None:
        count = len(self._segments)
        for end in range(count, len(path) + 1):
            pairs = zip(path[end - count : end], self._segments, strict=True)
            if all(got in (want, f"jit({want})") or fnmatchcase(got, want) for got, want in pairs):
                return "/".join(path[:end])
        return None
