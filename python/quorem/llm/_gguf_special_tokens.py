"""GGUF's special tokens. As in llama.cpp, some are known by their text: many files omit them."""

from collections.abc import Sequence
from typing import NamedTuple

from quorem.llm._fields import Fields

#: End-of-generation tokens, whatever the metadata says.
_ENDS = frozenset(
    """
    </s> <eos> [EOS] <EOT> _<EOT> [EOT] <|eot|> <|eot_id|> <|eom_id|> <|im_end|> <|ifm|im_end|>
    <|end|> <|endoftext|> <|end_of_text|> <end_of_turn> <end_of_utterance> <｜end▁of▁sentence｜>
    <|return|> <|call|> <|calls|> <|flush|> <turn|> <|tool_response> [e~[
    """.split()  # noqa: SIM905
)
#: The usual spellings of each fill-in-the-middle (FIM) token, for files that give it no id.
_INFILL = {
    "fim_pre": "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> "
    "<|code_prefix|> <|prefix|>",
    "fim_suf": "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> "
    "<|code_suffix|> <|suffix|>",
    "fim_mid": "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> "
    "<|code_middle|> <|middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|>",
}
_OLDER_ROLES = {"fim_pre": "prefix", "fim_suf": "suffix", "fim_mid": "middle"}
_ENDING_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
#: The default ids of special tokens, for each value of `tokenizer.ggml.model`.
_DEFAULTS = {"llama": {"unknown": 0, "bos": 1, "eos": 2}, "gpt2": {"bos": 11, "eos": 11}}


class SpecialTokens(NamedTuple):
    #: The id of each special token by its role, such as "bos".
    roles: dict[str, int]
    #: The ids to treat as control tokens, whatever type the file gives them.
    control: frozenset[int]
    #: The ids that end generation.
    ends: frozenset[int]


def read(fields: Fields, pieces: Sequence[str]) -> SpecialTokens:
    """`fields` is the metadata under `tokenizer.ggml`, and `pieces` the vocabulary."""
    wanted = _ENDS.union(*map(str.split, _INFILL.values()))
    ids = {piece: token for token, piece in enumerate(pieces) if piece in wanted}
    roles = dict(_DEFAULTS.get(fields.get("model", str, ""), {}))
    for role in {"unknown", "bos", *_ENDING_ROLES, *_INFILL}:
        for name in (role, _OLDER_ROLES.get(role, role)):
            # Converters write -1 for none, which reads as 2**32 - 1.
            if 0 <= (token := fields.get(f"{name}_token_id", int, -1)) < 2**31:
                roles[role] = token

    ends = {piece for piece in ids if piece in _ENDS}
    # Beside these tokens, <|end|> only ends one message of a reply, and </s> is an HTML tag.
    if ends & {"<|call|>", "<|calls|>"} and ends & {"<|return|>", "<|flush|>"}:
        ends.discard("<|end|>")
    if "<|tool_response>" in ends:
        ends.discard("</s>")

    control = {ids[piece] for piece in ends}
    for role, spellings in _INFILL.items():
        if role not in roles and (found := [ids[s] for s in spellings.split() if s in ids]):
            roles[role] = found[0]
            control.add(found[0])
    stops = {ids[piece] for piece in ends} | {roles[r] for r in _ENDING_ROLES if r in roles}
    return SpecialTokens(roles, frozenset(control), frozenset(stops))
