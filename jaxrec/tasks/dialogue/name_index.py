"""Finds all names in a sequence of words, in time linear in the words and the matches."""

from collections.abc import Iterable, Iterator

ROOT = 0


class NameIndex:
    """An Aho-Corasick automaton whose symbols are words.

    A state is a prefix of some name: the longest that ends at the latest word.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._children: dict[tuple[int, str], int] = {}
        self._names: dict[int, str] = {}
        self._depths = [0]
        for name in names:
            state = ROOT
            for depth, word in enumerate(name.split(), 1):
                state = self._children.setdefault((state, word), len(self._depths))
                if state == len(self._depths):
                    self._depths.append(depth)
            self._names[state] = name
        # Of each state's proper suffixes: the longest that is a state, and that is a whole name.
        self._failures, self._outputs = [ROOT] * len(self._depths), [ROOT] * len(self._depths)
        edges = sorted(self._children.items(), key=lambda edge: self._depths[edge[1]])
        for (parent, word), state in edges:
            if parent != ROOT:
                suffix = self._failures[state] = self.advance(self._failures[parent], word, {})
                self._outputs[state] = suffix if suffix in self._names else self._outputs[suffix]

    def advance(self, state: int, word: str, cache: dict[tuple[int, str], int]) -> int:
        """The state after `word`. With one `cache` per text, no failure link is followed twice."""
        visited = []
        while (target := self._children.get(edge := (state, word), cache.get(edge))) is None:
            if state == ROOT:
                target = ROOT
                break
            visited.append(edge)
            state = self._failures[state]
        cache.update(dict.fromkeys(visited, target))
        return target

    def list_names(self, state: int) -> Iterator[tuple[str, int]]:
        """Each name that ends in `state` and its word count, the longest first."""
        while state != ROOT:
            if state in self._names:
                yield self._names[state], self._depths[state]
            state = self._outputs[state]
