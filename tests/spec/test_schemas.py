"""The editors' schemas, judged by a validator of JSON Schema and by the loader."""

import json
import re
from pathlib import Path
from typing import Annotated

import pytest
from jsonschema import Draft7Validator
from pydantic import TypeAdapter, ValidationError
from scenes import cluster, invoke, lda, steps

import simmodel
from simmodel.spec.bundled import bundled_files
from simmodel.spec.json_schema import sections_in
from simmodel.spec.scenario import Scenario
from simmodel.spec.yaml_files import parse_value, read_document

ROOT = Path(__file__).parents[2]
FILES = [
    *(path for kind in ("scenario", "cluster", "starter") for path in bundled_files(kind).values()),
    *sorted((ROOT / "tests" / "stored").glob("*-1.yaml")),
]
SPELLINGS = [
    *(None, True, False, 0, 1, 2, 16, 2.0, 0.5, -1.5, 1e6, [], {}, [2, 2, 2], ["a", "b"], [2, 4]),
    *(
        "1",
        "1.0",
        "2",
        "16",
        "1e3",
        "1_000",
        "1 000",
        "0,5",
        ".5",
        "+2",
        " 2 ",
        "-1.5",
        "yes",
        "Off",
    ),
    *("10%", "150 %", "4:1", "4x2", "all", "auto", "b + d", "grid", "best", "scattered", "lgs"),
    *(
        "10 MB",
        "1,5GiB",
        "8 kbit",
        "3 bytes",
        "10Gbps",
        "1 GB / s",
        "2 Gbit/sec",
        "5 µs",
        "2 Hours",
    ),
    *("5 iterations", "19.5 TFLOP/s", "1 gflops", "250 MHz", "workers * 2 MB", "barrier", "wait"),
    *({"total": "1 s"}, {"total": "1 MB"}, {"cores": 2}, {"count": 1, "slowdown": 2}, ["barrier"]),
]


@pytest.fixture(scope="module")
def validators():
    kinds = "scenario", "cluster", "study"
    return {kind: Draft7Validator(simmodel.schema(kind)) for kind in kinds}


def complaints(validators, value):
    kind = "cluster" if "nodes" in value else "study" if "scenario" in value else "scenario"
    return [error.message for error in validators[kind].iter_errors(value)]


def test_the_schemas_are_valid_and_the_command_prints_them(validators):
    for kind, validator in validators.items():
        Draft7Validator.check_schema(validator.schema)
        assert json.loads(invoke("schema", kind).stdout) == validator.schema


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_bundled_or_stored_file_passes(validators, path):
    assert complaints(validators, read_document(path).value) == []


def test_the_files_in_the_docs_pass(validators):
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    files = re.findall(r"(?ms)^```yaml\n# \S+\.yaml\n(.*?)^```", pages)
    assert len(files) > 3
    assert [c for text in files for c in complaints(validators, parse_value(text, "docs"))] == []


def test_whatever_a_key_takes_its_schema_takes(validators):
    whole, taken, refused = validators["scenario"], 0, []
    for section in dict.fromkeys(section for _, section in sections_in(Scenario)):
        written = whole.schema["definitions"].get(section.__name__, whole.schema)
        properties = written.get("anyOf", [written])[0]["properties"]
        for name, field in section.model_fields.items():
            loader = TypeAdapter(Annotated[field.annotation, None, *field.metadata])
            for value in SPELLINGS:
                try:
                    loader.validate_python(value)
                except ValidationError:
                    continue
                taken += 1
                if not whole.evolve(schema=properties[name]).is_valid(value):
                    refused.append((section.__name__, name, value))
    assert taken > 2000
    assert refused == []


def test_any_letter_case_passes_as_it_loads(validators):
    scenario = lda("b", 2, cluster(2, kind="Ring"), {"Encoding": "auto"}, kind="LDA")
    scenario["workload"]["Topics"] = scenario["workload"].pop("topics")
    assert simmodel.estimate(scenario).scenario["workload"]["topics"] == 8
    assert complaints(validators, scenario) == []


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (lda("B", 2, topcis=3), "'topcis' does not match"),
        (lda("B", 2, rank=3), "'rank' does not match"),
        (lda("E", 2), "'E' does not match"),
        (lda("B", 2, topics=0), "less than the minimum of 1"),
        (lda("B", 2, kind=3), "3 is not valid"),
        ({"workload": {"kind": "nmf"}}, "'rank' is a required property"),
        (steps("local", {"shift": 1000}), "is not valid"),
        ({"scenario": "lda", "deadline": 2}, "2 is not valid"),
        (cluster(2, bandwidth=10), "10 is not valid"),
        (cluster(2, bandwidth="10 GB"), "'10 GB' is not valid"),
        (cluster(2, link_latency=5), "5 is not of type 'string'"),
    ],
)
def test_a_usual_slip_is_marked(validators, value, complaint):
    assert complaint in " ".join(complaints(validators, value))
