"""Running a Hugging Face encoder: windows over long texts, batches of like length, and pooling. It needs PyTorch."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling

from corpusmill.base.errors import InputError, ModelError, SettingsError
from corpusmill.embeddings.settings import Contextual
from corpusmill.text.offsets import word_offsets

# On a CPU, larger batches leave the cache and run slower.
_BATCH_TOKENS = {"cpu": 1536, "cuda": 32_768}
# For a model with no limit of its own, such as XLNet.
_WINDOW_TOKENS = 512


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Without a bar for each file, and a table of the unused weights of the model's head."""
    log = transformers.logging
    verbosity, has_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if has_bars:
            log.enable_progress_bar()


def fetch(settings: Contextual, folder: str) -> int:
    """Save the network as safetensors and JSON, and check the settings against it. Returns the length of a vector."""
    try:
        with _quietly():
            network = SentenceTransformer(os.path.expanduser(settings.model), revision=settings.revision, device="cpu")
            network.save(folder, create_model_card=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot load the model {settings.model!r}: {' '.join(str(error).split()):.300}") from None
    probe = Transformer(settings, network, gpus=[])
    vectors = probe.words(["a"], Counter())[2] if settings.level == "word" else probe.documents(["a"], Counter())
    return vectors.shape[1]


class _Windows(NamedTuple):
    """`tokens` holds the tokenizer's lists, with an entry for each window, and `owners` each window's document."""

    tokens: Any
    owners: np.ndarray
    lengths: np.ndarray


class Transformer:
    """`network` is a loaded one or its folder. `gpus` are those that may be used, or None for any."""

    def __init__(self, settings: Contextual, network: Any, gpus: Sequence[str] | None) -> None:
        if gpus is None:
            gpus = ["0"] if torch.cuda.is_available() else []
        if gpus and not torch.cuda.is_available():
            raise ModelError(
                f"Spark gave this task GPU {gpus[0]}, but this PyTorch cannot use it. Install a CUDA build."
            )
        # Where Spark hides the other GPUs, the task's own is number 0.
        self._device = torch.device(f"cuda:{gpus[0] if torch.cuda.device_count() > 1 else 0}" if gpus else "cpu")
        if isinstance(network, str):
            with _quietly():
                network = SentenceTransformer(network, device="cpu", local_files_only=True)
        first, *self._head = network.to(self._device, torch.float32).eval()
        if not (hasattr(first, "auto_model") and self._head and isinstance(self._head[0], Pooling)):
            raise ModelError(f"{settings.model} is not a transformer followed by pooling.")
        if not first.tokenizer.is_fast:
            raise ModelError(f"{settings.model} has no fast tokenizer, which windows and spans need.")
        if settings.pooling != "auto":
            self._head[0].pooling_mode = settings.pooling.replace("last", "lasttoken")
        self._settings, self._tokenizer = settings, first.tokenizer
        self._network = first.auto_model.to(getattr(torch, settings.precision))
        own_prompt = network.prompts.get(network.default_prompt_name) or ""
        self._prompt = own_prompt if settings.prompt is None else settings.prompt
        config = self._network.config
        if not -config.num_hidden_layers - 1 <= settings.layer <= config.num_hidden_layers:
            raise SettingsError(f"layer={settings.layer} is not allowed: the last is {config.num_hidden_layers}.")
        limit = first.max_seq_length if 0 < first.max_seq_length < 1e6 else _WINDOW_TOKENS
        self._window = settings.max_tokens or limit
        if self._window > limit and 0 < (positions := getattr(config, "max_position_embeddings", 0)) < self._window:
            raise SettingsError(f"max_tokens={self._window} is not allowed: the model has {positions} positions.")

    def _windows(self, texts: list[str], overlap: int, tally: Counter[str]) -> _Windows:
        tokens = self._tokenizer(
            [self._prompt + text for text in texts],
            truncation=True,
            max_length=self._window,
            stride=overlap,
            return_overflowing_tokens=True,
            return_offsets_mapping=self._settings.level == "word",
            return_attention_mask=False,
        )
        owners = np.array(tokens.pop("overflow_to_sample_mapping"))
        lengths, rule = np.array(list(map(len, tokens["input_ids"]))), self._settings.long_documents
        if len(long := np.flatnonzero(np.bincount(owners) > 1)):
            if rule == "fail":
                raise InputError(
                    f"A document has more than {self._window} tokens: {texts[long[0]][:60]!r}... "
                    "Set long_documents to pool or truncate."
                )
            tally["windowed_documents" if rule == "pool" else "truncated_documents"] += len(long)
        if rule == "truncate":
            lengths[1:][owners[1:] == owners[:-1]] = 0
        return _Windows(tokens, owners, lengths)

    def _states(self, windows: _Windows) -> Iterator[tuple[np.ndarray, torch.Tensor, torch.Tensor]]:
        """Batches of (window numbers, the layer's vectors, the mask), the longest windows first."""
        waiting = np.argsort(-windows.lengths, kind="stable")[: np.count_nonzero(windows.lengths)]
        is_last = self._settings.layer == -1
        while len(waiting):
            longest = windows.lengths[waiting[0]]
            batch, waiting = np.split(waiting, [max(1, _BATCH_TOKENS[self._device.type] // longest)])
            inputs = {"attention_mask": np.arange(longest) < windows.lengths[batch, None]}
            for name in {"input_ids", "token_type_ids"} & set(windows.tokens):
                inputs[name] = np.zeros((len(batch), longest), np.int64)
                inputs[name][inputs["attention_mask"]] = [each for at in batch for each in windows.tokens[name][at]]
            tensors = {name: torch.from_numpy(values).to(self._device, torch.int64) for name, values in inputs.items()}
            output = self._network(**tensors, output_hidden_states=not is_last)
            states = output.last_hidden_state if is_last else output.hidden_states[self._settings.layer]
            yield batch, states.float(), tensors["attention_mask"]

    @torch.inference_mode()
    def documents(self, texts: list[str], tally: Counter[str]) -> np.ndarray:
        """Windows are averaged by their lengths, before the model's own last steps, such as scaling to length 1."""
        windows, (pooling, *last_steps) = self._windows(texts, 0, tally), self._head
        totals = np.bincount(windows.owners, windows.lengths)
        shares = torch.from_numpy(windows.lengths / np.maximum(totals, 1)[windows.owners]).float().to(self._device)
        owners = torch.from_numpy(windows.owners).to(self._device)
        vectors = torch.zeros(len(texts), pooling.get_embedding_dimension(), device=self._device)
        for batch, states, mask in self._states(windows):
            features = {"token_embeddings": states, "attention_mask": mask}
            if self._prompt and not pooling.include_prompt:
                features["prompt_length"] = self._prompt_length()
            vectors.index_add_(0, owners[batch], pooling(features)["sentence_embedding"] * shares[batch, None])
        for step in last_steps:
            vectors = step({"sentence_embedding": vectors})["sentence_embedding"]
        return vectors.cpu().numpy()

    def _prompt_length(self) -> Any:
        ids = self._tokenizer(self._prompt)["input_ids"]
        return len(ids) - (ids[-1] in self._tokenizer.all_special_ids)

    @torch.inference_mode()
    def words(self, texts: list[str], tally: Counter[str]) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        """The words, their (start, end) spans, their vectors, and where each document's words begin.

        A word is the mean of the tokens that overlap it. Windows overlap, so that every word has context on both sides.
        """
        windows, spans = self._windows(texts, self._window // 4, tally), word_offsets(texts)
        sums = np.zeros((len(spans.values), self._head[0].embedding_dimension), np.float32)
        counts = np.zeros(len(sums), np.float32)
        for batch, states, _ in self._states(windows):
            for at, vectors in zip(batch, states.cpu().numpy(), strict=True):
                tokens = np.array(windows.tokens["offset_mapping"][at]) - len(self._prompt)
                own = spans.row(windows.owners[at])
                first = np.searchsorted(own[:, 1], tokens[tokens[:, 1] > 0, 0].min(initial=2**31), "right")
                near = own[first : np.searchsorted(own[:, 0], tokens[:, 1].max())]
                overlaps = np.minimum(near[:, 1:], tokens[:, 1]) > np.maximum(near[:, :1], tokens[:, 0])
                rows = slice(start := spans.offsets[windows.owners[at]] + first, start + len(near))
                sums[rows] += overlaps.astype(np.float32) @ vectors[: len(tokens)]
                counts[rows] += overlaps.sum(axis=1)
        # Words past a truncation have no tokens, and no rows.
        kept, owners = counts > 0, np.repeat(np.arange(len(texts)), spans.lengths)
        words = [texts[owner][start:end] for owner, (start, end) in zip(owners[kept], spans.values[kept], strict=True)]
        offsets = np.concatenate([[0], np.cumsum(kept)])[spans.offsets]
        return words, spans.values[kept], sums[kept] / counts[kept, None], offsets
