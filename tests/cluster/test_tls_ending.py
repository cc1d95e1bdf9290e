"""A sheep ends TLS with close_notify, by which a client tells an end from a cut."""

import ctypes as c

import pytest

import raw_callers as raw
from harness import COLLIE, run

gnutls = c.CDLL("libgnutls.so.30")
gnutls.gnutls_record_recv.restype = c.c_ssize_t
CLIENT, PSK, HEX_KEY = 2, 4, 1


class Datum(c.Structure):
    _fields_ = [("data", c.c_char_p), ("size", c.c_uint)]


def last_result(link, name, key, message):
    """Says `message` under TLS, and reads to the end. GnuTLS gives 0 for close_notify."""
    link.setblocking(True)
    session, credentials = c.c_void_p(), c.c_void_p()
    gnutls.gnutls_init(c.byref(session), CLIENT)
    gnutls.gnutls_priority_set_direct(session, b"NORMAL:+ECDHE-PSK", None)
    gnutls.gnutls_psk_allocate_client_credentials(c.byref(credentials))
    gnutls.gnutls_psk_set_client_credentials(credentials, name, c.byref(Datum(key, len(key))), HEX_KEY)
    gnutls.gnutls_credentials_set(session, PSK, credentials)
    gnutls.gnutls_transport_set_int2(session, link.fileno(), link.fileno())
    assert gnutls.gnutls_handshake(session) == 0
    gnutls.gnutls_record_send(session, message, c.c_size_t(len(message)))
    while (count := gnutls.gnutls_record_recv(session, c.create_string_buffer(4096), c.c_size_t(4096))) > 0:
        pass
    return count


@pytest.mark.parametrize("message", [
    raw.nbd_option(2),
    raw.nbd_option(1, b"disk") + raw.nbd_request(raw.NBD_READ, 0, 512) + raw.nbd_request(raw.NBD_DISC),
], ids=["abort", "disconnect"])
def test_nbd_under_tls_ends_with_close_notify(empty, tmp_path, message):
    run(COLLIE, "cluster", "keygen", tmp_path / "psk", "--client", "guest")
    node = empty.add_node()
    node.options += ["--nbd-psk", tmp_path / "psk"]
    empty.start_formatted(count=1, copies=1)
    node.collie("vdi", "create", "disk", 512)
    with raw.dial_nbd(node) as link:
        link.sendall(raw.nbd_option(5))
        raw.receive(link, 20)
        assert last_result(link, *(tmp_path / "psk").read_bytes().strip().split(b":"), message) == 0
