"""Every option of `ogive.fit` and `ogive fit`, declared once."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ogive.data.numbers import cut_scores, mean_and_sd
from ogive.data.options import ReadOptions, model_name, option
from ogive.errors import InputError

MOST_FACTORS = 15
_LEAST = {"threads": 1, "max_iterations": 1, "seed": 0, "chains": 2, "draws": 10, "warmup": 0}


def check_meaningful(size: object) -> None:
    if size is not None and not (isinstance(size, Real) and 0 <= float(size) < float("inf")):
        raise InputError(f"--meaningful cannot use {size!r}. Give a size, such as 0.5.")


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    """Shared with scoring."""

    scheduler: Any = option(  # noqa: RUF009  (an address, or a distributed.Client)
        None, "Run on this Dask cluster, whose workers read Parquet files.", "ADDRESS"
    )


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions, ReadOptions):
    model: str = option(
        "auto",
        "The item model: rasch, probit, 1pl, 2pl, 3pl, 4pl, graded, rsm or nominal. auto is that "
        "of any fixed anchors, or else 2pl (probit under --method cadem and gibbs).",
        "NAME",
    )
    factors: int | None = option(
        None, "Fit an exploratory model, in which every item loads on this many factors.", "N"
    )
    rotation: str = option(
        "oblimin", "For --factors: oblimin, geomin, varimax, bifactor or target.", "NAME"
    )
    method: str = option(
        "ml",
        "The estimator: ml, exact, pairwise, pairwise-average, concurrent, cadem or gibbs.",
        "NAME",
    )
    latent: str = option(
        "normal",
        "The population: normal, t, skew-normal, mixture, floor or ceiling; t:4 fixes a shape.",
        "NAME",
    )
    structure: str = option(
        "unstructured", "The covariance over waves: unstructured, ar1, compound or growth.", "NAME"
    )
    wave_times: str | Sequence[float] | None = option(
        None, "When each wave took place. Default: numeric labels, or even steps.", "TIMES"
    )
    regress: str | None = option(
        None, "Regress θ in each wave on covariates, as in 'female + C(degree)'.", "FORMULA"
    )
    condition: str | Sequence[str] | None = option(
        None, "Background columns for scores and plausible values, as names or globs.", "NAMES"
    )
    time: str | None = option(
        None, "The time of each visit: one mean path, with random intercepts and slopes.", "COLUMN"
    )
    common: str | Sequence[str] | None = option(
        None, "Terms of --regress that have one coefficient in all waves.", "TERMS"
    )
    equal_baselines: str | Sequence[str] | None = option(
        None, "The column of randomised arms, which do not differ at the start.", "COLUMN"
    )
    pairs: str | Sequence[object] = option(
        "all", "The pairs of waves: all, adjacent, lag:K or a list such as 1:2,1:5.", "PAIRS"
    )
    accelerate: bool = option(True, "Take quasi-Newton steps in place of plain pairwise EM steps.")
    prior: str | None = option(None, "Priors as mean,SD ('b=0,3 a=1,2'), weak, or none.", "PRIORS")
    unit_variance: bool = option(False, "Fix the reference SD at 1 even where slopes are fixed.")
    reference_group: object = option(
        None, "The group with mean 0, or all. Default: the first.", "LABEL"
    )
    scores: str | None = option(
        None, "The scores: eap (posterior means) or map (modes, the default for cadem).", "NAME"
    )
    meaningful: float | None = option(
        None, "Give the probability, and the share, of a change this large, on any --scale.", "SIZE"
    )
    scale: str | Sequence[float] | None = option(
        None, "Report on a scale with this mean and SD in the reference group.", "MEAN,SD"
    )
    cuts: str | float | Sequence[float] | None = option(
        None, "Cut scores between levels, on that scale or else in θ.", "SCORES"
    )
    repeats: str = option(
        "auto", "An item asked again, or rated again: auto, independent or dependent.", "NAME"
    )
    drift: str = option(
        "auto", "Anchors that clearly drift: auto releases them under --method ml, or keep.", "NAME"
    )
    se: bool = option(True, "Compute standard errors.")
    report: bool = option(True, "Write the diagnostics and report.html with the results.")
    max_iterations: int = option(1000, "Stop, unconverged, after this many iterations.", "N")
    threads: int | None = option(None, "Threads to use. Default: one for each core.", "N")
    progress: bool = option(True, "Show progress on long fits.")
    seed: int = option(0, "Seed for methods that draw at random.", "N")
    chains: int = option(4, "Chains for --method gibbs.", "N")
    draws: int | None = option(None, "Draws in each chain. Default: until the chains agree.", "N")
    warmup: int = option(250, "Cycles that each chain discards first.", "N")

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", model_name(self.model))
        if self.scores not in (None, "eap", "map"):
            raise InputError(f"--scores cannot use {self.scores!r}. Use eap or map.")
        check_meaningful(self.meaningful)
        if self.factors is not None:
            if self.factors not in range(1, MOST_FACTORS + 1):
                raise InputError(
                    f"--factors cannot be {self.factors!r}. Give one number from 1 to "
                    f"{MOST_FACTORS}, or compare several with `ogive explore`."
                )
            object.__setattr__(self, "factors", int(self.factors))
        mean_and_sd(self.scale, "--scale")
        cut_scores(self.cuts)
        if self.drift not in ("auto", "keep"):
            raise InputError(f"--drift cannot be {self.drift!r}. Use auto or keep.")
        if self.time is not None and self.method == "ml":
            if self.structure not in ("unstructured", "growth") or self.wave_times is not None:
                raise InputError("--time takes --structure growth, and no --wave-times.")
            object.__setattr__(self, "structure", "growth")
        if self.common and self.regress is None and self.time is None:
            raise InputError("--common names terms of a regression. Give them in --regress too.")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--{name.replace('_', '-')} is {value}. The least is {least}.")

    def refuse_rater(self, command: str) -> None:
        if self.rater is not None:
            raise InputError(f"`ogive {command}` cannot use --rater. Use `ogive fit`.")

    @property
    def is_exploratory(self) -> bool:
        return (self.factors or 1) > 1

    @property
    def asked_model(self) -> str:
        return self.model

    @property
    def default_model(self) -> str:
        """For items that neither the item table nor their anchors give one."""
        if self.model != "auto":
            return self.model
        return "probit" if self.method in ("cadem", "gibbs") else "2pl"
