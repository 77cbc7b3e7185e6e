import pytest

from simmodel.program.operations import Enter, Evaluate
from simmodel.program.training import Evaluation, train


class Counter:
    """A model that only counts its iterations. Its snapshot is that count."""

    def __init__(self):
        self.count, self.events = 0, []

    def iterate(self, numbers):
        self.count += len(numbers)
        self.events.append(numbers)
        yield from ()

    def snapshot(self):
        return self.count

    def run(self, iterations, **options):
        """Drive the loop as a lone process, and return its samples."""
        program, value = train(self.iterate, iterations, self, **options), None
        while True:
            try:
                operation, value = program.send(value), None
            except StopIteration as stop:
                return stop.value
            if isinstance(operation, Enter):
                self.events.append(operation.phase)
            elif isinstance(operation, Evaluate):
                self.events.append(f"judge {operation.iteration}")
                value = operation.judge([operation.snapshot])[1]


def target(count):
    return lambda snapshots: ({}, snapshots[0] >= count)


def test_iterations_run_in_one_batch_up_to_each_evaluation_or_sample():
    model = Counter()
    assert model.run(8, evaluation=Evaluation(4, target(99)), sampled=(3, 4)) == [3, 4]
    assert model.events == [range(3), range(3, 4), "judge 4", range(4, 8)]


@pytest.mark.parametrize(("reached", "iterations", "samples"), [(4, 4, [2]), (5, 6, [2, 4])])
def test_training_stops_at_the_first_evaluation_that_meets_the_target(reached, iterations, samples):
    model = Counter()
    assert model.run(10, evaluation=Evaluation(2, target(reached)), sampled=(2, 4)) == samples
    assert model.count == iterations


def test_loading_and_measuring_have_their_own_phases_and_the_end_is_measured():
    model = Counter()
    model.run(3, load=iter(()), evaluation=Evaluation(2, target(99), lambda completed: iter(())))
    first, second = ["train", range(2), "evaluate"], ["train", range(2, 3), "evaluate"]
    assert model.events == ["load", *first, "judge 2", *second, "judge 3"]
