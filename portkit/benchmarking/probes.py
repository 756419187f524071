"""Checks a job against the oracle, on a call that is small enough for it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from portkit.backends.protocol import Job
from portkit.benchmarking.work import least_work
from portkit.benchmarking.workloads import Workload
from portkit.checking.judge import judge, reading_for
from portkit.checking.oracle.machine import Undecidable
from portkit.checking.samples import Sample, covering_variant, make_sample
from portkit.checking.subjects import Subject
from portkit.checking.trials import Trial
from portkit.ir.formulas import evaluate
from portkit.ir.variant import classify, whole_axis_names
from portkit.support.errors import InputError
from portkit.support.evidence import Evidence
from portkit.support.pool import Failed

_MOST_ELEMENTS = 1 << 20
_MOST_FLOPS = 1 << 26
_MOST_STEPS = 4


def make_probe(workload: Workload) -> Sample:
    """The workload itself if it is small. Otherwise its sizes shrink, and stay ragged if they were."""
    recipe, call = workload.recipe(), workload.call()
    program, sizes = call.program, dict(workload.sizes)
    variant, whole = classify(program, (), call.values), whole_axis_names(program)
    width = min(tensor.dtype.bytes for tensor in program.tensors)

    # A batch is the first to go, and a loop of tiles keeps several iterations for as long as it can.
    weights = dict.fromkeys(recipe.flow.serial_names, 0.25) | dict.fromkeys(recipe.flow.each_names, 256)

    def smaller(sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
        # Best is to keep every fact of the variant, so that the very code that is timed is the code that is checked.
        for keeps_facts, names in ((True, sizes.keys() - whole), (False, sizes.keys() - whole), (False, whole)):
            for name in sorted(names & sizes.keys(), key=lambda name: (-sizes[name] * weights.get(name, 1), name)):
                step = variant.integer(name).divisor if keeps_facts else 1
                half = sizes[name] // 2 // step * step
                for size in (half | (sizes[name] & 1), half):
                    if (_MOST_STEPS if keeps_facts else 1) < size < sizes[name]:
                        yield {**sizes, name: size}

    def is_allowed(sizes: Mapping[str, int]) -> bool:
        return all(evaluate(rule.condition, {**call.values, **sizes}) for rule in program.requirements)

    def is_small(sizes: Mapping[str, int]) -> bool:
        moved, flops = least_work(program, {**call.values, **sizes})
        return moved <= _MOST_ELEMENTS * width and flops <= _MOST_FLOPS

    while not is_small(sizes) and (shrunk := next(filter(is_allowed, smaller(sizes)), None)):
        sizes = shrunk
    spec = workload.kernel.spec
    # A case that does not take the smaller sizes still takes its own.
    sample = make_sample(spec, recipe, Trial(tuple(sizes.items()))) or make_sample(spec, recipe, Trial(()))
    if sample is None:
        raise InputError(f"found no small call of {spec.name} to check", "give it a case with small default sizes")
    return sample


def check_job(job: Job, probe: Sample, subject: Subject) -> Evidence | Failed:
    """Runs the job's schedule between guard bands. The evidence is only COMPILED where nothing could be compared."""
    evidence = subject.load(replace(job, variant=covering_variant([probe], job.variant)))
    if evidence == Evidence.COMPILED:
        return evidence
    before = probe.buffers()
    memories = subject.run(before, probe.call.values)
    assert memories is not None, "every subject takes dense tensors"
    after = [replace(old, memory=new) for old, new in zip(before, memories, strict=True)]
    if fault := judge(probe, before, after):
        return Failed("wrong", f"at {probe.trial.shape}, {fault.message}")
    return Evidence.COMPILED if isinstance(probe.expected(reading_for(probe)), Undecidable) else evidence
