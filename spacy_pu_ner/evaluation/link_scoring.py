"""Score the ids of predicted mentions against those of the gold."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from spacy.scorer import PRFScore

from ..io.gold_formats import AnnotatedText
from ..pipeline.linker import Linker
from .error_analysis import Mention, create_record

LINK_ERROR_FIELDS = ("kb_id", "kb_name", "gold_ids", "gold_names")


def score_links(
    predictions: Sequence[Mapping[Mention, str]],
    documents: Sequence[AnnotatedText],
    errors: dict[str, list[dict[str, Any]]],
    linker: Linker | None,
) -> dict[str, float]:
    """Score the ids, and add "wrong_id" and `LINK_ERROR_FIELDS` to `errors`, if both have ids.

    A link is correct if its mention is, and its id is any of the gold span's. A gold span with no
    id is not scored, nor is a prediction that equals it.
    """
    gold_ids = [{span[:3]: span.ids for span in document.accepted} for document in documents]
    gold_count = sum(bool(ids) for gold in gold_ids for ids in gold.values())
    if not gold_count or not (linker or any(any(links.values()) for links in predictions)):
        return {}
    wrong_ids, correct_count, linked_count = [], 0, 0
    for index, (links, gold) in enumerate(zip(predictions, gold_ids, strict=True)):
        for span, link in sorted(links.items()):
            ids = gold.get(span)
            linked_count += bool(link) and ids != ()
            if ids and link in ids:
                correct_count += 1
            elif ids:
                text = documents[index].text
                wrong_ids.append(create_record("wrong_id", span, span, text, index + 1))
    errors["wrong_id"] = wrong_ids
    names = {concept.id: concept.name for concept in linker.concepts} if linker else {}
    for record in chain.from_iterable(errors.values()):
        index = record["document"] - 1
        link = predictions[index].get((record["start"], record["end"], record["label"]), "")
        expected = record["gold_start"], record["gold_end"], record["gold_label"]
        ids = gold_ids[index].get(expected, ())
        values = link, names.get(link), "|".join(ids), "|".join(filter(None, map(names.get, ids)))
        record.update(zip(LINK_ERROR_FIELDS, (value or None for value in values), strict=True))
    score = PRFScore(
        tp=correct_count, fp=linked_count - correct_count, fn=gold_count - correct_count
    )
    return {
        "nel_micro_p": score.precision,
        "nel_micro_r": score.recall,
        "nel_micro_f": score.fscore,
        "nel_accuracy": correct_count / max(correct_count + len(wrong_ids), 1),
    }
