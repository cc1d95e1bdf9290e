"""A cluster on IPv6 link-local addresses, whose interface has another name on each host."""

from harness import COLLIE, SHEEP, wait_until


def test_peers_are_dialled_through_the_interface_of_the_own_address(make_hosts, tmp_path):
    hosts = make_hosts(2)
    own = {host: f"fe80::{host.number}%wire{host.number}" for host in hosts}
    for host in hosts:
        wire = f"wire{host.number}"
        host.run("ip", "-batch", "-", input=f"link add {wire} link eth0 type macvlan mode bridge\n"
                 f"address add fe80::{host.number}/64 dev {wire} nodad\nlink set {wire} up\n")
        host.run(SHEEP, tmp_path / wire, "-c", "corosync", "-y", own[host], "--insecure", "-s", "64M")

    def collie(host, *words, **options):
        return host.run(COLLIE, "-a", own[host], *words, **options).stdout

    first, second = hosts
    wait_until(lambda: "[fe80::2]:7000" in collie(first, "node", "list"), "the other sheep")
    collie(first, "cluster", "format", "-c", 2)
    collie(first, "vdi", "create", "disk", 512)
    collie(first, "vdi", "write", "disk", input="hello")
    assert collie(second, "vdi", "read", "disk", 0, 5) == "hello"
    assert "export-size: 512" in second.run("nbdinfo", "nbd://[fe80::1%25wire2]/disk").stdout
    collie(first, "cluster", "shutdown")
