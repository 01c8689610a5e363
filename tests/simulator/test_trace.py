import pytest

from stepwell.offline.errors import BadInput
from stepwell.simulator import csv_table
from stepwell.simulator.trace import read_trace

GIB = 2**30
PLAIN = "name,start,duration,cpu,memory,gpu\nweb,100,3600,0.5,1Gi,\ntrain,160,90,4,8Gi,0.25\n"
REPLICAS = "start,duration,cpu,memory,workload,kind,spread\n0,1,1,1Gi,web,,zone\n"
ALIBABA = (
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,"
    "creation_time,deletion_time,scheduled_time\n"
)


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trace(str(path))

    return run


def facts(trace):
    return [(pod.name, pod.created, pod.duration, pod.requests) for pod in trace.pods]


def reordered(text):
    return "\n".join(",".join(reversed(line.split(","))) for line in text.splitlines())


SAVED = {
    "clean": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "blank rows": "\n" + PLAIN.replace("\n", "\n\n,,,,,\n"),
    "capitals": PLAIN.replace("name,start,duration,cpu", "Name,START,Duration,CPU"),
    "spaces": PLAIN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in PLAIN.splitlines()),
    "title": "sep=,\nPods, by start\n" + PLAIN,
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "short row": PLAIN.replace("1Gi,", "1Gi"),
    "another order": reordered(PLAIN),
    "units": PLAIN.replace("3600", "1h").replace("90", "0:01:30").replace("0.5", "500m"),
    "dates": PLAIN.replace("100", "2026-03-02 09:00").replace("160", "2026-03-02T10:01:00+01:00"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_trace_reads_the_same_however_it_was_saved(read, content):
    trace = read(content)
    assert facts(trace) == [
        ("web", 0, 3600, {"cpu": 500, "memory": GIB}),
        ("train", 60, 90, {"cpu": 4000, "memory": 8 * GIB, "nvidia.com/gpu": 1}),
    ]
    assert trace.notes == []


def test_only_a_gpu_pod_tolerates_the_gpu_taint(read):
    web, train = read(PLAIN).pods
    assert [toleration.key for toleration in train.tolerations] == ["nvidia.com/gpu"]
    assert not web.tolerations


def test_every_alibaba_row_is_a_pod_that_runs_as_long_as_it_did(read):
    rows = (
        "late,2000,1024,1,460,,LS,Running,10,500,110\n"
        "never,1000,0,0,0,,BE,Pending,20,50,\n"
        "instant,1000,2048,8,1000,,BE,Failed,30,30,30\n"
    )
    assert facts(read(ALIBABA + rows)) == [
        ("late", 0, 390, {"cpu": 2000, "memory": GIB, "nvidia.com/gpu": 1}),
        ("never", 10, 30, {"cpu": 1000}),
        ("instant", 20, 0, {"cpu": 1000, "memory": 2 * GIB, "nvidia.com/gpu": 8}),
    ]


def test_a_row_is_a_service_of_its_own_unless_it_says_otherwise(read):
    trace = read(REPLICAS + "0,1,2,1Gi, web ,Service,ZONE\n0,1,1,1Gi,etl,job,host\n0,1,1,1Gi\n")
    assert [(pod.workload, pod.kind, pod.spread) for pod in trace.pods] == [
        ("web", "service", "zone"),
        ("web", "service", "zone"),
        ("etl", "job", "host"),
        ("", "service", None),
    ]
    assert trace.notes == []


def test_workloads_that_differ_by_an_accent_stay_apart_in_a_windows_encoding(read):
    rows = "".join(f"0,1,1,1Gi,{name}\n" for name in ("café", "cafè", "café"))
    _, first, second, third = read((REPLICAS + rows).encode("cp1252")).pods
    assert first.workload == third.workload != second.workload


def test_a_column_that_is_not_used_is_named(read):
    [note] = read("start,duration,cpu,memory,Priority\n0,1,1,1Gi,5\n").notes
    assert note.endswith('not used: "priority"')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv: is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", "t.csv: is not text"),
        ("1,2,3\n", "t.csv:1: found no header"),
        (PLAIN.splitlines()[0], "t.csv: has a header and no pods"),
        ("\n" + PLAIN.replace("memory", "ram"), "t.csv:2: the header lacks memory"),
        (ALIBABA.replace("num_gpu,", ""), "t.csv:1: the header lacks num_gpu"),
        (PLAIN.replace("name", "CPU"), "t.csv:1: the column cpu is there twice"),
        (PLAIN.replace("gpu", "GPUs"), 't.csv:1: if "gpus" counts GPUs, name it gpu'),
        (PLAIN + "\n\nx,0,,1,1Gi\n", "t.csv:6: duration: is empty"),
        (PLAIN + '"x\ny",0,1,1,1Gi\nz,0,-1,1,1Gi', 't.csv:6: duration: "-1" may not be negative'),
        (PLAIN + "x,0,1,1,512\n", 't.csv:4: memory: "512" is under 1Mi'),
        (PLAIN + "x,0,1,1,2GB\n", "t.csv:4: memory: .* write 2Gi or 2G"),
        (PLAIN + "x,0,1,1,1Gi,nan\n", 't.csv:4: gpu: "nan" is no number'),
        (PLAIN + "x,0,1,0,5,1Gi,1\n", "t.csv:4: has more cells than the header"),
        (PLAIN + '"x,0,1,1,1Gi\n', "t.csv:4: .*check the quotes"),
        (PLAIN + 'x,0,"3,600",1,1Gi\n', "t.csv:4: duration: .* thousands separator"),
        (PLAIN.replace(",", ";") + "x;0;3.600;1;1Gi\n", "t.csv:4: duration: .* thousands"),
        (PLAIN + "x,01/02/2026,1,1,1Gi\n", 't.csv:4: start: "01/02/2026" is no time'),
        (PLAIN + "x,2026-02-30,1,1,1Gi\n", 't.csv:4: start: "2026-02-30" is no date'),
        (PLAIN + "x,2026-02-03,1,1,1Gi\n", "t.csv:4: start: .* dates in every row or in none"),
        ("start,duration,cpu,memory\n46083.375,1,1,1Gi", "t.csv:2: start: .* number for a date"),
        (PLAIN + "x,0,1e12,1,1Gi\n", "t.csv:4: ends more than the limit"),
        (REPLICAS + "0,1,1,1Gi,db,daemon", 't.csv:3: kind: "daemon" .* write service or job'),
        (REPLICAS + "0,1,1,1Gi,db,,rack", 't.csv:3: spread: "rack" .* write zone or host'),
        (REPLICAS + "0,1,1,1Gi,,,zone", "t.csv:3: spread: .* name one in the column workload"),
        (REPLICAS + "0,1,1,1Gi,web,job,zone", "t.csv:3: kind: .*job here and service at .*csv:2"),
        (REPLICAS + "0,1,1,1Gi,web", 't.csv:3: spread: .*"web" has none here and zone at .*csv:2'),
        (ALIBABA + "x,1,1,0,0,,,,50,40,\n", "t.csv:2: deletion_time: 40 is before creation_time"),
        (ALIBABA + "x,1,1,0,0,,,,50,60,7\n", "t.csv:2: scheduled_time: 7 is before creation_time"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(read, content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_a_trace_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(csv_table, limit, 2)
    with pytest.raises(BadInput, match="the limit"):
        read(PLAIN)
