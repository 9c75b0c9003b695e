"""A real mosquitto on 127.0.0.1 that requires a login, and a proxy that makes it an MQTT 3.1.1 broker."""

import selectors
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

from live_rig import find_free_port, wait_until
from paho.mqtt import client as paho

PASSWORD = "s3cr3t"


class Broker:
    """The user `box` is subject to the ACL that `start` is given. The user `observer` may read and write anything."""

    def __init__(self, directory):
        self.port, self.tls_port, self._directory = find_free_port(), find_free_port(), directory
        self.url = f"mqtt://box:{PASSWORD}@127.0.0.1:{self.port}"
        (directory / "logins").write_text(f"box:{PASSWORD}\nobserver:{PASSWORD}\n")
        subprocess.run(["mosquitto_passwd", "-U", directory / "logins"], check=True, capture_output=True)
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *request.split(), *subject], cwd=directory, check=True, capture_output=True)
        lines = ["user root", "password_file logins", "acl_file acl", "persistence true", "set_tcp_nodelay true"]
        lines += [f"listener {self.port} 127.0.0.1", f"listener {self.tls_port} 127.0.0.1"]
        (directory / "mosquitto.conf").write_text("\n".join([*lines, "certfile cert.pem", "keyfile key.pem"]))
        self.start()

    def start(self, acl=("readwrite #",)):
        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.tls_port)) == 0

        rules = ["user observer", "topic readwrite #", "user box", *(f"topic {rule}" for rule in acl)]
        (self._directory / "acl").write_text("\n".join(rules) + "\n")
        command = ["mosquitto", "-c", "mosquitto.conf"]
        self._process = subprocess.Popen(command, cwd=self._directory, stderr=subprocess.DEVNULL)
        wait_until(is_listening, "mosquitto")

    def close(self):
        self._process.terminate()
        self._process.wait()

    def set_acl(self, *rules):
        self.close()
        self.start(rules)

    @contextmanager
    def subscribe(self, client_id="", retained_messages=None):
        """Yield the growing list of all messages. With a `client_id`, the session survives a restart of the broker."""
        client, messages = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id), []
        client.username_pw_set("observer", PASSWORD)
        client.on_message = lambda _client, _data, message: messages.append(message)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        for topic, payload in (retained_messages or {}).items():
            client.publish(topic, payload, qos=1, retain=True)
        client.publish("ready", "1", qos=1)
        wait_until(lambda: any(message.topic == "ready" for message in messages))
        try:
            yield messages
        finally:
            client.disconnect()
            client.loop_stop()

    def publish_retained(self, messages):
        with self.subscribe(retained_messages=messages):
            pass

    def read_retained(self):
        with self.subscribe() as messages:
            return {message.topic: message.payload for message in messages if message.retain}


@contextmanager
def serve_mqtt311_proxy(broker, refusal):
    """Yield the URL of a proxy that answers an MQTT 5 CONNECT with the bytes `refusal`, and then closes the socket."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in (packet := self.request.recv(4096)):
                self.request.sendall(refusal)
                return
            with socket.create_connection(("127.0.0.1", broker.port)) as upstream, suppress(OSError):
                upstream.sendall(packet)
                with selectors.DefaultSelector() as selector:
                    selector.register(upstream, selectors.EVENT_READ, self.request)
                    selector.register(self.request, selectors.EVENT_READ, upstream)
                    while data := (key := selector.select()[0][0]).fileobj.recv(65536):
                        key.data.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        (thread := threading.Thread(target=server.serve_forever, args=[0.05])).start()
        try:
            yield f"mqtt://box:{PASSWORD}@127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()
