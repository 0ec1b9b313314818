"""Chance that leaves nothing out."""


class Deck:
    """Every card is drawn once before any is drawn again."""

    def __init__(self, cards, rng):
        self._cards, self._rng = cards, rng
        self._left = []

    def draw(self):
        self._left = self._left or self._rng.sample(self._cards, len(self._cards))
        return self._left.pop()
