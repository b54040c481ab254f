"""What every estimator is given."""

from collections.abc import Callable
from dataclasses import dataclass

from ogive.arrays import Flags
from ogive.compute.threads import Workers
from ogive.model.build import Specification, build_model
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.model.model import Model
from ogive.model.schools import school_effects
from ogive.options import Options


@dataclass(frozen=True)
class Job:
    design: Design
    identification: Identification
    options: Options
    workers: Workers
    progress: Callable[[str], None]  # shows one line of status on long fits
    may_reorder: bool = False  # the caller takes up Estimates.design

    def model(self, paired: Flags | None = None) -> Model:
        """See build_model."""
        options, effects = self.options, school_effects(self.design)
        stated = Specification(options.latent, options.structure, options.wave_times, effects)
        return build_model(self.design, self.identification, stated, self.workers, paired)
