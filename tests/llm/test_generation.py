import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import delegatebench as db
from delegatebench.analysis.llm.convention import LanguageModel
from delegatebench.config.binding import Binding
from delegatebench.inputs.llm.schedule import Schedule
from delegatebench.measure.generation import Generator, Text, random_tokens
from tests.support.faults import InProcessTarget
from tests.support.llm import Llama, logits_by_hand

PROMPT, STEPS = 20, 10


def logits_of(generator, llm):
    """One call at a time. The batches that are timed must end in the same place."""
    schedule = Schedule.of(llm, PROMPT, STEPS)
    generator.timed(schedule.prefill, "")
    logits = [generator.call(step, ["logits"])["logits"] for step in schedule.decode]
    generator.timed(schedule.steps[:-1], "")
    np.testing.assert_array_equal(generator.call(schedule.decode[-1], ["logits"])["logits"], logits[-1])
    return np.stack(logits)


def generating(worker, engine, model, config):
    llm = LanguageModel.of(model)
    text = Text(random_tokens(llm.vocabulary, PROMPT + STEPS, 0))
    return Generator(worker, engine, Binding(model, config), llm, text), llm


@pytest.mark.parametrize(
    "llama",
    [
        Llama(),
        Llama(weights="int8", composite_norms=True),
        Llama(bool_mask=True, heads=4, kv_heads=2),
        Llama(reads_old_cache=True),
    ],
    ids=["float", "int8", "bool mask", "two buffers"],
)
def test_logits_equal_those_of_a_bare_interpreter(llama):
    model, config = llama.model(), db.load_config("xnnpack")
    with InProcessTarget().start("litert", config) as worker:
        generator, llm = generating(worker, "litert", model, config)
        first, again = logits_of(generator, llm), logits_of(generator, llm)
    bare = Interpreter(model_content=model.source.as_bytes())
    expected = logits_by_hand(bare, generator.text.tokens, PROMPT, STEPS)
    assert expected.std() > 0.1
    np.testing.assert_array_equal(first, expected)
    np.testing.assert_array_equal(again, expected)


def test_any_way_of_cutting_the_prompt_and_any_engine_give_the_same_logits():
    found = []
    for engine, prefills in [("litert", (8,)), ("litert", (16, 2)), ("litert", (1,)), ("numpy", (32,))]:
        config = db.load_config("cpu")
        with InProcessTarget().start(engine, config) as worker:
            found.append(logits_of(*generating(worker, engine, Llama(prefills=prefills).model(), config)))
    for other in found[1:]:
        np.testing.assert_allclose(other, found[0], atol=1e-4)


@pytest.mark.parametrize(("reads_old_cache", "buffers"), [(False, 1), (True, 2)])
def test_every_signature_uses_the_same_memory_for_the_cache(reads_old_cache, buffers):
    model, config = Llama(reads_old_cache=reads_old_cache).model(), db.load_config("xnnpack")
    with InProcessTarget().start("litert", config) as worker:
        generator, llm = generating(worker, "litert", model, config)
        observer, addresses, written = worker.driver.link.service.runner.observer, set(), None
        for number, step in enumerate(Schedule.of(llm, PROMPT, 3).steps):
            generator.call(step, [], is_first=number == 0)
            graph, cache = step.stage.entry.subgraph, step.stage.caches[0]
            read = observer.tensor(graph.index, graph.inputs[cache.input].index).data
            assert written in (None, read)
            written = observer.tensor(graph.index, graph.outputs[cache.output].index).data
            addresses |= {read, written}
    assert len(addresses) == buffers
