"""How rare the parts of text are: trigrams for comparing, and words for blocking."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text
from lcformula.linkage.records.text import hash_text, spaced
from lcformula.linkage.records.trigrams import BUCKET_BITS, trigrams
from lcformula.linkage.schema.columns import Vocabulary
from lcformula.patterns.distinct import places_in

# Words are dealt into this many parts, and a value's rarest word in each part is a blocking key.
WORD_PARTS = 8
# A word that more values than this have would make a costly block, and says little.
_COMMON_WORD = 150
_UNUSABLE = -1


def _words(text: Text) -> tuple[Text, Array, Array]:
    """The distinct words; and for each word of each value, the value's place and the word's."""
    split = pc.split_pattern(spaced(text), " ")
    encoded = split.flatten().dictionary_encode()
    owners = np.asarray(pc.list_parent_indices(split))
    return encoded.dictionary, owners, np.asarray(encoded.indices)


def rare_words(text: Text, vocabulary: Vocabulary) -> list[Text]:
    """For each part of the vocabulary, every value's rarest word in it, or a blank."""
    words, owners, places = _words(text)
    hashes = hash_text(words)
    counts = np.append(vocabulary.word_counts, vocabulary.unseen_count)
    counts = counts[places_in(vocabulary.words, hashes)]
    counts[np.asarray(pc.equal(words, ""))] = _UNUSABLE
    by_rarity = np.lexsort((hashes, counts))
    by_rarity = by_rarity[counts[by_rarity] != _UNUSABLE]
    ranks = np.full(len(words), len(by_rarity))
    ranks[by_rarity] = np.arange(len(by_rarity))
    rarest = np.full((WORD_PARTS, len(text)), len(by_rarity))
    np.minimum.at(rarest, ((hashes % WORD_PARTS).astype(int)[places], owners), ranks[places])
    ranked = pa.concat_arrays([words.take(by_rarity), pa.array([""], words.type)])
    return [ranked.take(part) for part in rarest]


def learn_vocabulary(
    text: Text, used: Sequence[Array], shares: Sequence[float], between: bool
) -> Vocabulary:
    """From the distinct values of a sample of records.

    Parameters
    ----------
    used : list of bool arrays
        For each file, which values its sampled records have.
    shares : list of float
        The share of each file that the sample holds.
    between : bool
        Whether a word must occur in every file to bring two records together.
    """
    documents = np.bincount(trigrams(text).indices, minlength=1 << BUCKET_BITS)
    weights = 1 + np.log(len(text) / (1 + documents))
    words, owners, places = _words(text)
    # A word counts once for a value, however often it stands there.
    places, owners = np.divmod(pd.unique(places.astype(np.int64) * len(text) + owners), len(text))
    counts = np.bincount(places)
    usable = counts <= max(_COMMON_WORD * min(shares), 3)
    is_whole = [share >= 1 for share in shares]
    for values, whole in zip(used, is_whole, strict=True):
        if whole and between:
            usable &= np.bincount(places, values[owners]) > 0
    if all(is_whole):
        usable &= counts > 1
    hashes = hash_text(words)
    order = np.argsort(hashes)
    return Vocabulary(
        weights.astype(np.float32),
        hashes[order],
        np.where(usable, counts, _UNUSABLE)[order],
        _UNUSABLE if (any if between else all)(is_whole) else 0,
    )
