"""Real clients store real images."""

import json
import random
import subprocess

import nbd
import pytest

from harness import KIB, MIB, PATIENCE_SECONDS, ROOT, assert_same_bytes, run, wait_until


def connect(uri):
    client = nbd.NBD()
    client.connect_uri(uri)
    return client


def test_an_ext4_image_goes_in_through_one_node_and_out_through_another(cluster):
    written, read = cluster.folder / "written.img", cluster.folder / "read.img"
    run("truncate", "-s", "64M", written)
    run("mke2fs", "-q", "-t", "ext4", "-d", ROOT / "sheep", written)
    # The image's holes must replace these bytes too.
    cluster.collie("vdi", "create", "disk", "64M")
    cluster.write_random("disk", 24 * MIB)

    run("qemu-img", "convert", "-n", "-f", "raw", "-O", "raw", written, cluster.nodes[0].uri("disk"))
    run("nbdcopy", cluster.nodes[1].uri("disk"), read)

    assert_same_bytes(read.read_bytes(), written.read_bytes(), "the image")
    run("e2fsck", "-fn", read)


def test_fio_verifies_at_depth_32_while_another_node_is_killed_and_restarted(cluster):
    gateway, _, victim = cluster.nodes
    cluster.collie("vdi", "create", "disk", "16M")
    report, trigger = cluster.folder / "fio.json", cluster.folder / "enough"
    fio = subprocess.Popen(
        ["fio", "--output-format=json", f"--output={report}", f"--trigger-file={trigger}", "--name=verify",
         "--thread", "--ioengine=nbd", f"--uri={gateway.uri('disk')}", "--size=16M", "--rw=randwrite",
         "--bs=4k", "--iodepth=32", "--verify=crc32c", "--verify_backlog=512", "--verify_fatal=1",
         "--time_based", "--runtime=900"], cwd=cluster.folder)

    def await_a_whole_pass():
        """Each block's header holds the time of its write. A block changed twice was verified in between."""
        def first_block():
            return gateway.collie("vdi", "read", "disk", 0, "4K").stdout
        for _ in range(2):
            before = first_block()
            wait_until(lambda: fio.poll() is not None or first_block() != before, "fio to write")
        assert fio.poll() is None, "fio has failed"

    try:
        await_a_whole_pass()
        victim.stop()
        await_a_whole_pass()
        victim.start()
        gateway.await_members(cluster.nodes)
        await_a_whole_pass()
        trigger.touch()
        assert fio.wait(PATIENCE_SECONDS) == 0
    finally:
        fio.kill()
        fio.wait()

    text = report.read_text()
    job = json.loads(text[text.index("{"):])["jobs"][0]
    assert job["error"] == 0
    assert job["read"]["io_bytes"] >= 16 * MIB
    cluster.settle()
    cluster.assert_serves("disk", gateway.collie("vdi", "read", "disk").stdout)


@pytest.mark.parametrize("seed", [1, 2])
def test_random_unaligned_requests_agree_with_a_byte_array(cluster, seed):
    model = bytearray(9 * MIB + 1234)
    cluster.collie("vdi", "create", "disk", len(model))
    clients = [connect(node.uri("disk")) for node in cluster.nodes]
    dice = random.Random(seed)

    for step in range(600):
        client = clients[step // 50 % len(clients)]
        length = dice.randint(1, dice.choice([16, 600, 9 * KIB, 9 * KIB, 300 * KIB, 5 * MIB]))
        edge = dice.choice([0, 4 * MIB, 8 * MIB, len(model), dice.randrange(len(model))])
        offset = min(max(0, edge - dice.randint(0, length)), len(model) - length)
        span = slice(offset, offset + length)
        action = dice.choice(["read", "read", "write", "write", "zero"])
        if action == "read":
            assert_same_bytes(client.pread(length, offset), model[span], f"step {step}, at {offset}")
        elif action == "write":
            model[span] = data = dice.randbytes(length)
            client.pwrite(data, offset)
        else:
            model[span] = bytes(length)
            client.zero(length, offset)

    for client in clients:
        client.shutdown()
    cluster.assert_serves("disk", bytes(model))


def test_nbd_requests_past_the_end_fail_and_change_nothing(cluster):
    data = cluster.create_random("disk", MIB)
    client = connect(cluster.nodes[0].uri("disk"))
    client.set_strict_mode(0)

    for request, expected in [
        (lambda: client.pwrite(b"xx", MIB - 1), "ENOSPC"),
        (lambda: client.zero(2, MIB - 1), "ENOSPC"),
        (lambda: client.pread(2, MIB - 1), "EINVAL"),
        (lambda: client.trim(8 * KIB, MIB - 4 * KIB), "EINVAL"),
    ]:
        with pytest.raises(nbd.Error) as failure:
            request()
        assert failure.value.errno == expected

    assert_same_bytes(client.pread(MIB, 0), data, "the VDI")
    client.shutdown()
