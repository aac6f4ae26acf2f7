"""One GGUF file, for llama.cpp. Its own converter rejects vocabularies that it has not met."""

from pathlib import Path

import gguf

from storylm.export.destination import SIGNATURE, check_destination
from storylm.export.hf import renamed_weights
from storylm.files import replacing
from storylm.model.gpt import NORM_EPSILON, ROTARY_BASE
from storylm.recipes import Shape
from storylm.store.checkpoints import Trained
from storylm.tokens.tokenizer import END, Tokenizer


def add_shape(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(shape.layers)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden_width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.heads)
    writer.add_key_length(shape.head_width)
    writer.add_value_length(shape.head_width)
    writer.add_layer_norm_rms_eps(NORM_EPSILON)
    writer.add_rope_freq_base(ROTARY_BASE)


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Tokenizer) -> None:
    kinds = [gguf.TokenType.NORMAL] * tokenizer.size
    kinds[END] = gguf.TokenType.CONTROL
    # llama.cpp insists on a merge, so a byte-only vocabulary gets one that UTF-8 never triggers.
    merges = tokenizer.merges or [("ÿ", "ÿ")]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokenizer.pieces)
    writer.add_token_types(kinds)
    writer.add_token_merges([f"{left} {right}" for left, right in merges])
    writer.add_bos_token_id(END)
    writer.add_eos_token_id(END)
    writer.add_add_bos_token(True)
    writer.add_bool("tokenizer.ggml.clean_spaces", False)


def export_gguf(trained: Trained, out: Path) -> None:
    check_destination(out, signed=out)
    shape = trained.model.shape
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, shape.layers)
    with replacing(out) as unfinished:
        writer = gguf.GGUFWriter(unfinished, "qwen3")
        writer.add_description(SIGNATURE)
        add_shape(writer, shape)
        add_tokenizer(writer, trained.tokenizer)
        for name, tensor in renamed_weights(trained.model).items():
            writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), tensor.numpy())
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()
