"""Items that share their steps must agree on the answers that were on offer."""

from ogive.data.responses import Responses
from ogive.errors import InputError, listing
from ogive.items.registry import MODELS

_SHARING = {
    name for name, (_, model) in MODELS.items() if model and model.family.shared_directions(2).size
}


def refuse_unclear_scales(responses: Responses, model: str) -> None:
    """An answer that nobody chose would shorten an item's scale, and tie it to the wrong steps."""
    items = [item for item in responses.items if (item.model or model) in _SHARING]
    scales = {frozenset(item.categories): item for item in items}
    doubtful = [
        item
        for item in items
        if item.source in responses.inferred_items
        and len(item.categories) > 1
        and set(item.categories) != {"0", "1"}
    ]
    for scale in sorted(scales, key=len, reverse=True):
        if short := [item.source for item in doubtful if set(item.categories) < scale]:
            labels = scales[scale].categories
            if scales[scale].source in responses.inferred_items:
                labels = tuple(sorted(labels, key=float))  # it may have been reversed
            raise InputError(
                f"Under {scales[scale].model or model} items share their steps, but the answers to "
                f"{listing(dict.fromkeys(short))} cover only part of the scale of "
                f"{scales[scale].source}. If all items offer that scale, pass --categories "
                f"{','.join(labels)}. Otherwise list each item's categories in --item-table."
            )
