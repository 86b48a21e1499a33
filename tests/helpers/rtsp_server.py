"""Serve a JPEG as a live H.264 RTSP camera, with GStreamer, and print the port.

Usage, with the system's Python: rtsp_server.py JPEG_PATH PORT. The login is me:hunter2.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402


def create_media_factory(jpeg_path):
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(
        f'( filesrc location="{jpeg_path}" ! jpegdec ! imagefreeze is-live=true'
        " ! video/x-raw,framerate=15/1 ! x264enc tune=zerolatency speed-preset=ultrafast"
        # config-interval=-1 repeats the parameter sets between a key frame's slices, splitting it.
        " ! rtph264pay name=pay0 config-interval=1 )"
    )
    role = "user,media.factory.access=true,media.factory.construct=true"
    factory.add_role_from_structure(Gst.Structure.from_string(role)[0])
    return factory


def create_authenticator():
    token = GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "user")
    authenticator = GstRtspServer.RTSPAuth()
    authenticator.add_basic(GstRtspServer.RTSPAuth.make_basic("me", "hunter2"), token)
    return authenticator


def main():
    jpeg_path, port = sys.argv[1:]
    Gst.init(None)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
    server.set_auth(create_authenticator())
    server.get_mount_points().add_factory("/live", create_media_factory(jpeg_path))
    server.attach(None)
    print(server.get_bound_port(), flush=True)
    GLib.MainLoop().run()


if __name__ == "__main__":
    main()
