"""How rare the parts of a text are: its trigrams for comparing, and its words for blocking."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text
from lcformula.linkage.records.text import hash_text, punctuation_to_spaces
from lcformula.linkage.records.trigrams import BUCKET_BITS, trigrams
from lcformula.linkage.schema.columns import Vocabulary
from lcformula.patterns.distinct import find_sorted

# Words are dealt by their hashes into this many parts, and a value's rarest word in each part is a
# blocking key. More parts give two values more chances to share a key, and cost more rules.
WORD_PARTS = 8
# A word that more values than this have in the whole files makes a costly block, and says little.
_COMMON_WORD_COUNT = 150
# However small the sample, a word that this many of its values have may still be rare.
_RARE_SAMPLE_COUNT = 3
# This count marks a word that must not be a blocking key.
_UNUSABLE = -1


def _split_words(text: Text) -> tuple[Text, Array, Array]:
    """The distinct words of some values, and for each occurrence its value's and word's place."""
    word_lists = pc.split_pattern(punctuation_to_spaces(text), " ")
    encoded = word_lists.flatten().dictionary_encode()
    value_codes = np.asarray(pc.list_parent_indices(word_lists))
    return encoded.dictionary, value_codes, np.asarray(encoded.indices)


def rare_words(text: Text, vocabulary: Vocabulary) -> list[Text]:
    """For each of the ``WORD_PARTS``, every value's rarest usable word in that part, or a blank."""
    words, value_codes, word_codes = _split_words(text)
    hashes = hash_text(words)
    # A word that is not found has the place -1, and so gets the count that is appended.
    known_counts = np.append(vocabulary.word_counts, vocabulary.unseen_count)
    counts = known_counts[find_sorted(vocabulary.word_hashes, hashes)]
    counts[np.asarray(pc.equal(words, ""))] = _UNUSABLE

    by_rarity = np.lexsort((hashes, counts))
    by_rarity = by_rarity[counts[by_rarity] != _UNUSABLE]
    ranked_words = pa.concat_arrays([words.take(by_rarity), pa.array([""], words.type)])
    blank_rank = len(by_rarity)
    ranks = np.full(len(words), blank_rank)
    ranks[by_rarity] = np.arange(blank_rank)

    word_parts = (hashes % WORD_PARTS).astype(int)
    best_ranks = np.full((WORD_PARTS, len(text)), blank_rank)
    np.minimum.at(best_ranks, (word_parts[word_codes], value_codes), ranks[word_codes])
    return [ranked_words.take(ranks_in_part) for ranks_in_part in best_ranks]


def learn_vocabulary(
    text: Text, occurs_in_file: Sequence[Array], shares: Sequence[float], between_files: bool
) -> Vocabulary:
    """Count the trigrams and the words of a sample's distinct values.

    Parameters
    ----------
    text : Arrow array
        The distinct cleaned values of the sample.
    occurs_in_file : list of (values,) bool arrays
        For each file, which values its sampled records have.
    shares : list of float
        The share of each file that the sample holds.
    between_files : bool
        Whether a word must occur in every file to bring two records together.
    """
    trigram_counts = np.bincount(trigrams(text).indices, minlength=1 << BUCKET_BITS)
    trigram_weights = 1 + np.log(len(text) / (1 + trigram_counts))

    words, value_codes, word_codes = _split_words(text)
    # A word counts once for a value, however often it stands there.
    occurrences = pd.unique(word_codes.astype(np.int64) * len(text) + value_codes)
    word_codes, value_codes = np.divmod(occurrences, len(text))
    counts = np.bincount(word_codes)
    is_usable = counts <= max(_COMMON_WORD_COUNT * min(shares), _RARE_SAMPLE_COUNT)

    # Only a file that is sampled whole can show that a word has no partner in it.
    is_whole = [share >= 1 for share in shares]
    for has_value, is_file_whole in zip(occurs_in_file, is_whole, strict=True):
        if is_file_whole and between_files:
            is_usable &= np.bincount(word_codes, has_value[value_codes]) > 0
    if all(is_whole):
        is_usable &= counts > 1
    is_unseen_useless = any(is_whole) if between_files else all(is_whole)

    hashes = hash_text(words)
    order = np.argsort(hashes)
    return Vocabulary(
        trigram_weights=trigram_weights.astype(np.float32),
        word_hashes=hashes[order],
        word_counts=np.where(is_usable, counts, _UNUSABLE)[order],
        unseen_count=_UNUSABLE if is_unseen_useless else 0,
    )
