"""The models that Tiller can fetch, each pinned to exact bytes."""

from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct, field

from engine import paths
from engine.protocol.views import ModelChoice


class HubFile(Struct, frozen=True):
    name: str
    size: int
    sha256: str


class Source(Struct, frozen=True):
    """One GGUF file, or a checkpoint that converts to a GGUF file of about `converted_size`."""

    repo: str
    revision: str
    files: tuple[HubFile, ...]
    converted_size: int = 0

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class Tuning(Struct, frozen=True):
    """How to run a model. `sampling` holds llama.cpp's own parameter names."""

    context_window: int = 16_384
    max_tokens: int = 4096
    sampling: dict[str, int | float] = field(default_factory=dict)
    template: str | None = None  # a file in this package, in place of the model's own template
    tools: bool = True


class Listing(Struct, frozen=True):
    id: str
    summary: str
    source: Source
    tuning: Tuning

    @property
    def path(self) -> Path:
        return paths.cache_dir() / "models" / f"{self.id}-{self.source.revision[:8]}.gguf"

    def choice(self) -> ModelChoice:
        ready = self.path.is_file()
        state = "downloaded" if ready else f"{format_size(self.source.size)} download"
        return ModelChoice(
            name=f"local/{self.id}",
            context_window=self.tuning.context_window,
            input_price=0,
            output_price=0,
            note=f"{state}; {self.summary}",
            ready=ready,
        )


# Penalties stay mild wherever there are tools: an edit has to repeat the file's text exactly.
_QWEN = Tuning(sampling={"temp": 0.7, "top_p": 0.8, "top_k": 20, "penalty_repeat": 1.05})
_SMOLLM_TOKENIZER = HubFile(
    "tokenizer.json", 2_104_556, "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c"
)

LISTINGS = (
    Listing(
        "qwen3.5-4b",
        "the best with tools",
        Source(
            "unsloth/Qwen3.5-4B-GGUF",
            "e87f176479d0855a907a41277aca2f8ee7a09523",
            (
                HubFile(
                    "Qwen3.5-4B-Q4_K_M.gguf",
                    2_740_937_888,
                    "00fe7986ff5f6b463e62455821146049db6f9313603938a70800d1fb69ef11a4",
                ),
            ),
        ),
        _QWEN,
    ),
    Listing(
        "qwen3.5-2b",
        "for less memory or a slow CPU",
        Source(
            "unsloth/Qwen3.5-2B-GGUF",
            "f6d5376be1edb4d416d56da11e5397a961aca8ae",
            (
                HubFile(
                    "Qwen3.5-2B-Q4_K_M.gguf",
                    1_280_835_840,
                    "aaf42c8b7c3cab2bf3d69c355048d4a0ee9973d48f16c731c0520ee914699223",
                ),
            ),
        ),
        _QWEN,
    ),
    Listing(
        "smollm3-3b",
        "short tasks with tools",
        Source(
            "HuggingFaceTB/SmolLM3-3B",
            "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
            (
                HubFile(
                    "config.json",
                    1915,
                    "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1",
                ),
                HubFile(
                    "tokenizer.json",
                    17_208_819,
                    "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005",
                ),
                HubFile(
                    "model-00001-of-00002.safetensors",
                    4_966_315_264,
                    "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
                ),
                HubFile(
                    "model-00002-of-00002.safetensors",
                    1_183_919_744,
                    "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
                ),
            ),
            converted_size=1_910_000_000,
        ),
        Tuning(
            max_tokens=2048,
            sampling={"temp": 0.2, "top_p": 0.95},
            template="smollm3.jinja",
        ),
    ),
    Listing(
        "smollm2-1.7b",
        "simple tool use",
        Source(
            "HuggingFaceTB/SmolLM2-1.7B-Instruct",
            "31b70e2e869a7173562077fd711b654946d38674",
            (
                HubFile(
                    "config.json",
                    908,
                    "994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea",
                ),
                _SMOLLM_TOKENIZER,
                HubFile(
                    "model.safetensors",
                    3_422_777_952,
                    "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8",
                ),
            ),
            converted_size=1_830_000_000,
        ),
        Tuning(
            context_window=8192,
            max_tokens=1024,
            sampling={"temp": 0.0, "penalty_repeat": 1.05},
            template="smollm2.jinja",
        ),
    ),
    Listing(
        "smollm2-135m",
        "tiny, chat only",
        Source(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "12fd25f77366fa6b3b4b768ec3050bf629380bac",
            (
                HubFile(
                    "config.json",
                    861,
                    "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
                ),
                _SMOLLM_TOKENIZER,
                HubFile(
                    "model.safetensors",
                    269_060_552,
                    "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
                ),
            ),
            converted_size=146_000_000,
        ),
        Tuning(
            context_window=8192,
            max_tokens=512,
            sampling={
                "temp": 0.2,
                "penalty_repeat": 1.1,
                "dry_multiplier": 0.8,
                "dry_allowed_length": 4,
                "dry_penalty_last_n": 512,
            },
            template="smollm2.jinja",
            tools=False,
        ),
    ),
)


def local_choices() -> list[ModelChoice]:
    """The default comes first. None is offered on a platform that cannot run them."""
    return [listing.choice() for listing in LISTINGS] if find_spec("xllamacpp") else []


def alternatives_to(failed: Listing | None) -> list[ModelChoice]:
    """Models on disk, and the converted ones: mirrors that lack GGUF files often have those."""
    return [
        listing.choice()
        for listing in LISTINGS
        if listing != failed and (listing.source.converted_size or listing.path.is_file())
    ]


def format_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"
