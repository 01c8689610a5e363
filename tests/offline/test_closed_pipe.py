"""A reader such as `head` that stops early costs no report."""

import os
import subprocess

import pytest

from stepwell_lab.files import in_checkout
from stepwell_lab.operator_process import STEPWELL
from tests.offline.dumps import as_dump, three_nodes


@pytest.mark.parametrize("command", ["assess", "simulate"])
def test_the_report_is_written_though_nobody_reads_the_table(command, tmp_path):
    (tmp_path / "dump.json").write_text(as_dump(three_nodes()))
    (tmp_path / "trace.csv").write_text("name,start,duration,cpu,memory\nweb,0,10m,1,1Gi\n")
    inputs = {
        "assess": ["-f", "dump.json"],
        "simulate": ["-f", in_checkout("examples/aws/spot-first.yaml"), "--trace", "trace.csv"],
    }
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [*STEPWELL, command, *inputs[command], "--report", "report.html"]
    subprocess.run(arguments, stdout=writer, cwd=tmp_path, check=False)
    os.close(writer)
    assert "</html>" in (tmp_path / "report.html").read_text()
