import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from benchmark_logs import IPERF_TEXT, SIZES, hockney, imb, iperf_json, nccl, osu, osu_latency

from simmodel.calibration.logs.calibrate import calibrate_from_logs
from simmodel.calibration.logs.reading import read_logs
from simmodel.calibration.logs.runs import JobShape
from simmodel.spec.errors import InputError

ALLREDUCE = osu("Allreduce Latency", hockney)
SLOWEST = "(Sendrecv|Bcast|Reduce) $"


@pytest.fixture
def read(tmp_path):
    def runs(text, name="job.out", **flags):
        (tmp_path / name).write_text(text)
        return read_logs(tmp_path / name, JobShape(**flags), set())

    return runs


def seconds(run):
    return {row.size_bytes: row.seconds for row in run.rows}


def shapes(runs):
    return [(each.nodes, each.ranks) for each in runs]


def test_one_file_may_hold_several_suites_among_other_output(read):
    text = "Loading modules\n3 warnings\n" + osu_latency() + "real 2.59\n8 12.0\n"
    text += imb("PingPong", 2, hockney) + iperf_json(8e8, 100) + IPERF_TEXT
    osu_run, imb_run, text_stream, stream = read(text)
    expected = pytest.approx({size: hockney(size) / 1e6 for size in (0, *SIZES)}, abs=5e-9)
    assert seconds(osu_run) == expected
    assert seconds(imb_run) == expected
    assert seconds(stream) == seconds(text_stream) == {10**9: 10.0}
    assert list(osu_run.run.skipped) == [1 + text.split("\n").index("8 12.0")]


def test_bandwidth_becomes_the_time_of_one_message_in_one_direction(read):
    one, both = read(
        osu("Bandwidth", lambda size: 500, "Bandwidth (MB/s)")
        + osu("Bi-Directional Bandwidth", lambda size: 1000, "Bandwidth (MB/s)")
    )
    assert seconds(one)[1024] == seconds(both)[1024] == pytest.approx(1024 / 500e6)


def test_sizes_are_of_the_whole_buffer(read):
    text = osu("Allgather Latency", hockney) + osu("Reduce_scatter Latency", hockney)
    text += imb("Alltoall", 8, hockney) + imb("Allreduce", 8, hockney)
    assert [min(seconds(run)) for run in read(text, nodes=4, ranks_per_node=2)] == [32, 4, 32, 4]


def test_a_rooted_collective_takes_its_slowest_rank_and_others_the_mean(read):
    full = (
        "# Size  Avg Latency(us)  Min Latency(us)  Max Latency(us)  Iterations\n8 2.0 1.0 5.0 9\n"
    )
    text = "".join(
        f"# OSU MPI {name} Latency Test v5.8\n{full}" for name in ("Reduce", "Allreduce")
    )
    text += imb("Bcast", 4, lambda size: 3, sizes=[8]) + imb("Allreduce", 4, hockney, sizes=[1000])
    times = [row.seconds for run in read(text, nodes=4) for row in run.rows]
    assert times == pytest.approx([5e-6, 2e-6, 6e-6, 3e-6])


def test_a_barrier_has_no_size(read):
    text = "# OSU MPI Barrier Latency Test v7.3\n# Avg Latency(us)\n      1.50\n"
    text += "# Benchmarking Barrier\n# #processes = 4\n #repetitions t_min[usec] t_max[usec] "
    text += "t_avg[usec]\n 1000 1.00 2.00 1.50\n"
    assert [seconds(run) for run in read(text, nodes=4)] == [{0: pytest.approx(1.5e-6)}] * 2


@pytest.mark.parametrize("label", ["", " 0: ", "[1,0]<stdout>:", "[0] "])
@pytest.mark.parametrize(("factor", "measures"), [(1.5, "allreduce"), (0.75, "reduce_scatter")])
def test_nccl_is_known_by_its_bus_factor_and_its_devices(read, label, factor, measures):
    (found,) = read(nccl("aabb", hockney, factor, label=label))
    assert (found.run.measures, found.nodes, found.ranks) == (measures, 2, 4)
    assert seconds(found)[4096] == pytest.approx(6.1e-6)


def test_nccls_allgather_and_alltoall_look_alike_and_need_a_name(read):
    text = nccl("ab", hockney, 0.5, "none")
    assert read(text)[0].run.measures is None
    assert read(text, "alltoall_perf.txt")[0].run.measures == "alltoall"
    assert (
        read("# Collective test starting: all_gather_perf\n" + text)[0].run.measures == "allgather"
    )


@pytest.mark.parametrize(
    "before",
    [
        "+ srun -N 4 -n 32 ./osu_allreduce -i 100",
        "srun --nodes=4 --ntasks-per-node=8 ./osu_allreduce",
        "flux run -N4 --tasks-per-node=8 ./osu_allreduce",
        "mpirun -np 32 --map-by ppr:8:node ./osu_allreduce",
        "mpirun -np 32 -H a:8,b:8,c:8,d:8 ./osu_allreduce",
        "mpiexec -n 32 -ppn 8 ./osu_allreduce",
        "aprun -n 32 -N 8 ./osu_allreduce",
        "time jsrun -n 8 -a 4 -r 2 ./osu_allreduce",
        "SLURM_JOB_NUM_NODES=4\nSLURM_NTASKS=32",
        "Number of nodes:  4\nmpirun -np 32 ./osu_allreduce",
    ],
)
def test_the_log_gives_the_job_and_outranks_the_flags(read, before):
    (found,) = read(f"{before}\n{ALLREDUCE}", nodes=9, ranks_per_node=9)
    assert (found.nodes, found.ranks, found.evidence) == (4, 32, "log")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("allreduce_4nodes_ppn8.txt", (4, 32)),
        ("nodes=4-np32.out", (4, 32)),
        ("all_reduce-4-32-1.out", (4, 32)),
        ("osu_4_nodes.out", (4, 4)),
        ("osu-2024-01-02.out", (0, 0)),
        ("slurm-4471.node04.out", (0, 0)),
    ],
)
def test_a_files_name_may_give_the_job(read, name, shape):
    assert shapes(read(ALLREDUCE, name)) == [shape]


def test_a_flag_outranks_its_own_files_name_but_not_those_in_a_folder(read, tmp_path):
    assert shapes(read(ALLREDUCE, "4nodes.out", nodes=8, ranks_per_node=2)) == [(8, 16)]
    assert shapes(read_logs(tmp_path, JobShape(8, None, 2), set())) == [(4, 8)]


def test_a_pair_spans_two_nodes_however_many_ranks_the_collectives_had(read):
    assert shapes(read(osu_latency() + ALLREDUCE, nodes=4, ranks_per_node=8)) == [(2, 2), (4, 32)]
    assert shapes(read(osu_latency(), nodes=1)) == [(1, 2)]
    assert shapes(read(iperf_json(1e9, 20, "127.0.0.1"))) == [(1, 2)]


def test_imbs_smaller_groups_fill_the_first_nodes(read):
    text = "".join(imb("Allreduce", ranks, hockney, 16 - ranks) for ranks in (2, 8, 16))
    assert shapes(read(text, nodes=4)) == [(1, 2), (2, 8), (4, 16)]


def test_a_job_that_was_ended_in_a_row_keeps_the_rows_before_it(read):
    assert list(seconds(read(osu_latency()[:-5])[0])) == [0, *SIZES[:-1]]
    assert list(seconds(read(osu_latency()[:-1])[0])) == [0, *SIZES]


def test_a_folder_is_searched_and_each_log_is_read_once(tmp_path):
    (tmp_path / "8nodes").mkdir()
    (log := tmp_path / "8nodes" / "a.gz").write_bytes(gzip.compress(ALLREDUCE.encode()))
    (tmp_path / "core").write_bytes(b"\0\1")
    (tmp_path / "job.sh").write_text("srun ./osu_allreduce\n")
    (only,) = calibrate_from_logs([tmp_path, log]).calibration.logs.benchmarks
    assert (only.nodes, only.runs) == (8, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "job.out: found no output of OSU"),
        (ALLREDUCE, "job.out:2: OSU Allreduce Latency does not say .* --nodes"),
        (osu("Gather Latency", hockney), "job.out:2: nothing here can be fitted"),
        (osu_latency().replace("2.02", "2,02"), "job.out:7: found '2,02'"),
        (osu_latency().replace("2.02", "-2.02"), "job.out:7: found '-2.02'"),
        (osu_latency().replace("2.02", "nan"), "job.out:7: found 'nan'"),
        (osu_latency().replace("2.02", ""), "job.out:7: this row has 1 values"),
        (osu_latency(sizes=[8]), "no message in the logs is large enough"),
        (iperf_json(1e9, 20)[:-40], r"job.out:\d+: iperf3's JSON is damaged"),
        (
            iperf_json(1e9, 20).replace("bits_per", ""),
            "job.out:1: this is not a valid iperf3 report",
        ),
    ],
)
def test_a_bad_log_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "job.out").write_text(text)
    with pytest.raises(InputError, match=message):
        calibrate_from_logs(tmp_path / "job.out")


def test_flags_go_with_their_logs_in_order(tmp_path):
    logs = [tmp_path / name for name in "abc"]
    for log in logs:
        log.write_text(ALLREDUCE)
    (fit,) = calibrate_from_logs(
        logs, nodes=[8, 2, 4], ranks_per_node=3
    ).calibration.logs.collectives
    assert ([job.nodes for job in fit.jobs], fit.ranks_per_node) == ([2, 4, 8], 3)
    with pytest.raises(InputError, match="--nodes: is given 2 times for 3"):
        calibrate_from_logs(logs, nodes=[2, 4])


@pytest.mark.parametrize("tail", ["BW(MB/s)", "Lat(us)"])
def test_osus_further_columns_leave_the_bandwidth_as_it_is(read, tail):
    heading = "Bandwidth (MB/s) Validation" + "".join(f" P{p} Tail {tail}" for p in (50, 90, 99))
    text = f"# OSU MPI Bandwidth Test v7.4\n# Size {heading}\n1024 500.00 Pass 510.0 400.0 90.0\n"
    assert seconds(*read(text)) == {1024: pytest.approx(1024 / 500e6)}


def test_multi_lat_has_headings_for_percentiles_that_it_does_not_print(read):
    text = osu("Multi Latency", hockney, "Avg Latency(us)    P50 Tail Lat(us)")
    assert list(seconds(*read(text, nodes=2))) == SIZES


@pytest.mark.parametrize(
    ("interface", "library"),
    [
        *((name, "nccl") for name in ("NCCL ", "NCCL-CUDA ", "RCCL ", "RCCL-ROCM ")),
        *((name, "mpi") for name in ("MPI-ROCM ", "")),
    ],
)
def test_osus_title_names_the_library(read, interface, library):
    (found,) = read(ALLREDUCE.replace("MPI ", interface), nodes=2)
    assert (found.run.measures, found.run.library) == ("allreduce", library)
    assert list(seconds(found)) == SIZES


@pytest.mark.parametrize("title", ["MPI_Put Latency", "OpenSHMEM Barrier Latency"])
def test_osus_other_interfaces_are_not_taken_for_mpis_messages(read, title):
    assert read(osu_latency().replace("MPI Latency", title))[0].run.measures is None


def test_the_tables_of_several_data_types_are_repeats(read):
    again = osu_latency().partition("v7.4\n")[2]
    assert len(read(osu_latency() + again)[0].rows) == 2 * 11
    *head, last = nccl("ab", hockney, 1).partition("#wrong\n")
    assert len(read("".join([*head, last, last.replace("float", "half")]))[0].rows) == 2 * 10


def test_a_table_with_no_title_is_not_taken_for_the_one_above(read):
    untitled = "# Size   Bandwidth (MB/s)\n1024 5.00\n4194304 900.00\n"
    other, found = sorted(read(untitled + osu_latency() + untitled), key=lambda run: run.line)
    assert list(seconds(found)) == [0, *SIZES]
    assert (list(other.run.skipped), sorted(found.run.skipped)) == ([2, 3], [20, 21])


@pytest.mark.parametrize(
    ("banner", "blocks"),
    [
        ("Intel (R) MPI Benchmark Suite V3.2.2", 1),
        ("Intel (R) MPI Benchmarks 4.1", 1),
        ("Intel(R) MPI Benchmarks 2018 Update 1", 1),
        ("Intel(R) MPI Benchmarks 2019 Update 6", 8),
        ("Intel(R) MPI Benchmarks 2021.7", 8),
    ],
)
def test_imbs_reduce_scatter_is_per_rank_since_2019(read, banner, blocks):
    text = f"#    {banner}, MPI-1 part\n" + imb("Allreduce", 8, hockney)
    _, found = read(text + imb("Reduce_scatter", 8, hockney), nodes=2)
    assert list(seconds(found)) == [blocks * size for size in SIZES]


def test_imbs_map_puts_a_pair_on_two_nodes(read):
    text = imb("PingPong", 2, hockney, waiting=6)
    assert shapes(read(text, nodes=2)) == [(1, 2)]
    text = text.replace("= 2 \n", "= 2; rank order (rowwise): \n#     0\n# \n#     4\n# \n")
    assert shapes(read(text, nodes=2)) == [(2, 2)]


def _each_row(text, pattern, replacement):
    return re.sub(rf"(?m)^(?=  \d)(.*?){pattern}", rf"\1{replacement}", text)


NCCL = nccl("aabb", hockney, 1.5)


@pytest.mark.parametrize(
    "text",
    [
        _each_row(NCCL, "$", "  2025-10-09 12:34:56").replace("g\n", "g  timestamp\n"),
        _each_row(NCCL, "$", "  RING SIMPLE 4").replace("g\n", "g algo proto nchannels\n"),
        _each_row(NCCL, " -1 ", " -1[0] "),
        _each_row(NCCL, " -1 ", " -1Tue Jan  9 10:00:00 2024[prterun-a-7@1,0]<stdout>: "),
        _each_row(NCCL, " -1 ", " ").replace("  root", "").replace("#wrong", "error"),
        *(
            re.sub("(?m)^(?=.)", stamp, NCCL)
            for stamp in (
                "2025-10-09T12:34:56.789Z ",
                "[2025-10-09 12:34:56] 0: ",
                "Oct 09 12:34:56 ",
            )
        ),
    ],
)
def test_nccls_rows_read_alike_in_every_layout(read, text):
    (found,) = read(text)
    assert text != NCCL
    assert (found.run.measures, found.nodes, found.ranks) == ("allreduce", 2, 4)
    assert seconds(found) == pytest.approx({n: hockney(n) / 1e6 for n in SIZES}, abs=5e-9)


@pytest.mark.parametrize(
    ("factor", "redop", "measures"), [(1.0, "sum", "shift"), (0.5, "", "alltoall")]
)
def test_nccls_programs_that_check_nothing_in_place_are_known_by_that(
    read, factor, redop, measures
):
    (found,) = read(_each_row(nccl("ab", hockney, factor, redop), "0$", "N/A"))
    assert (found.run.measures, list(seconds(found))) == (measures, SIZES)


@pytest.mark.parametrize("prefix", ["", "1700000000 ", "uplink:  "])
def test_iperfs_text_gives_each_direction_in_its_own_unit(read, prefix):
    lines = [
        "Connecting to host a, port 5201",
        "[  5][TX-C]   0.00-1.00   sec  95.4 MBytes   801 Mbits/sec    1            sender",
        "[  5][TX-C]   0.00-1.00   sec  95.4 MBytes   800 Mbits/sec                 receiver",
        "[  7][RX-C]   0.00-1.00   sec  50.0 MBytes  50.0 MBytes/sec                receiver",
    ]
    (found,) = read("".join(f"{prefix}{line}\n" for line in lines))
    assert [size / time for _, size, time in found.rows] == pytest.approx([1e8, 50 * 2**20])


@pytest.mark.parametrize("sort_keys", [False, True])
def test_iperfs_stream_of_events_may_hold_several_runs(read, sort_keys):
    events = []
    for rate in (8e8, 4e8):
        report = json.loads(iperf_json(rate, 20))
        events += [("start", report["start"]), ("interval", *report["intervals"])]
        events += [("end", report["end"])]
    lines = (json.dumps({"event": n, "data": data}, sort_keys=sort_keys) for n, data in events)
    text = "\n".join(lines)
    assert [(run.line, seconds(run)) for run in read(text)] == [(1, {10**9: 10}), (4, {10**9: 20})]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (imb("Reduce_scatter", 2, hockney), "keep the line with the version"),
        (imb("PingPong", 8, hockney), "which of its ranks share a link"),
        (NCCL.replace(" time", " cputime"), "run it without -C"),
        (NCCL.replace("3 Group  0", "3 Group  1"), "without NCCL_TESTS_SPLIT"),
        (osu("Latency", hockney, "Latency (us)   Transmit Size"), "derived data type"),
        (iperf_json(1e9, 20).replace('"connected"', '"target_bitrate": 1e9, "connected"'), "-b"),
        ("".join(f"node1> {line}\n" for line in ALLREDUCE.split("\n")), "other text around it"),
    ],
)
def test_a_log_that_means_something_else_is_refused_with_the_cause(tmp_path, text, why):
    (tmp_path / "job.out").write_text(text)
    with pytest.raises(InputError, match=why):
        calibrate_from_logs(tmp_path / "job.out", nodes=2)


def _by_pandas(file):
    """The sizes and values of every table, from the columns that each suite documents."""
    text = re.sub(r"(?m)^\d+: |\[1,\d+\]<stdout>:", "", file.read_text())
    for part in re.split(r"(?m)^(?=# OSU |# Benchmarking |# nThread )", text)[1:]:
        title, body = part.partition("\n")[0], "\n".join(re.findall(r"(?m)^ *\d+ +\d.*", part))
        if not body or re.search(r"((?<!rec)v|Exchange|Gather|Scatter|Barrier) $", title):
            continue
        table = pd.read_csv(io.StringIO(body), sep=r"\s+", header=None)
        if "OSU" in title:
            ways = 2 if "Bi-" in title else 1
            values = ways * table[0] / table[1] if "Bandwidth" in title else table[1]
        elif "nThread" in title:
            values = table[table.shape[1] - 8]
        else:
            values = table[2 if "Ping" in title else 3 if re.search(SLOWEST, title) else 4]
        moves = (table[0] > 0) | bool(re.search("Latency|Ping|Sendrecv", title))
        yield from zip(table[0][moves], values[moves] / 1e6, strict=True)


def test_every_public_log_reads_as_pandas_reads_its_rows(shared):
    files = sorted(file for file in (shared / "netbench").rglob("*") if file.is_file())
    assert len(files) > 50
    for file in files:
        runs = [each.run for each in read_logs(file, JobShape(), set())]
        ours = [row[1:] for run in runs if run.measures != "barrier" for row in run.rows]
        if file.suffix == ".json":
            bits = json.loads(file.read_text())["end"]["sum_received"]["bits_per_second"]
            expected = [(10**9, 8e9 / bits)]
        else:
            expected = list(_by_pandas(file))
        assert expected
        np.testing.assert_allclose(ours, expected, rtol=1e-12, err_msg=file.name)
