"""Which of several equally large partitions comes first.

Upstream sorts them with std::sort, which promises nothing on a tie. A model of identical layers has many
such ties, so this follows the introsort of LLVM's libc++ as far as is needed to find the first place.
"""

from collections.abc import Sequence

_STABLE_BELOW = 24  # Shorter ranges get an insertion sort.
_NINTHER_ABOVE = 128
_MOST_INSERTIONS = 8

_Entry = tuple[int, int]  # A partition's size and position.


def first_after_sorting(sizes: Sequence[int]) -> int:
    """The position of the largest that the sort leaves in front."""
    entries = [(size, position) for position, size in enumerate(sizes)]
    while len(entries) >= _STABLE_BELOW:
        _move_pivot_to_front(entries)
        larger, was_in_order = _split_at_pivot(entries)
        if not larger:
            return entries[0][1]
        entries = larger
        if was_in_order and _finishes_by_insertion(entries):
            break
    return max(entries, key=_size)[1]


def _size(entry: _Entry) -> int:
    return entry[0]


def _sort_places(entries: list[_Entry], *places: int) -> None:
    ordered = sorted((entries[place] for place in places), key=_size, reverse=True)
    for place, entry in zip(places, ordered, strict=True):
        entries[place] = entry


def _move_pivot_to_front(entries: list[_Entry]) -> None:
    half = len(entries) // 2
    if len(entries) <= _NINTHER_ABOVE:
        _sort_places(entries, half, 0, -1)
        return
    for places in ((0, half, -1), (1, half - 1, -2), (2, half + 1, -3), (half - 1, half, half + 1)):
        _sort_places(entries, *places)
    entries[0], entries[half] = entries[half], entries[0]


def _split_at_pivot(entries: list[_Entry]) -> tuple[list[_Entry], bool]:
    """The entries above the pivot, in the order that Hoare's swaps leave, and whether none had to move."""
    pivot = _size(entries[0])
    places = [place for place, entry in enumerate(entries) if _size(entry) > pivot]
    count = len(places)
    strays = [place for place in places if place > count]
    front = [
        entries[place if _size(entries[place]) > pivot else strays.pop()] for place in range(1, count + 1)
    ]
    # The pivot then changes places with the last of them.
    return front[-1:] + front[:-1], not places or places[-1] == count


def _finishes_by_insertion(entries: list[_Entry]) -> bool:
    """An insertion sort that gives up after a few moves, and leaves what it has sorted by then."""
    _sort_places(entries, *range(min(3, len(entries))))
    insertions = 0
    for place in range(3, len(entries)):
        if _size(entries[place]) > _size(entries[place - 1]):
            _sort_places(entries, *range(place + 1))
            insertions += 1
            if insertions == _MOST_INSERTIONS:
                return place == len(entries) - 1
    return True
