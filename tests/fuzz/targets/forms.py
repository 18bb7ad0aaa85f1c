"""An upload: refused with a 400, or written so that another parser finds just the routed model."""

from email import message_from_bytes

from proxy.core.failure import ProxyError
from proxy.formats import endpoints, requests
from proxy.formats.conversion.editing import with_fields

SOURCES = ["formats/forms.py", "formats/requests.py"]
_ENDPOINT = next(it for it in endpoints() if it.path == "audio/transcriptions")
_MODEL = b'Content-Disposition: form-data; name="model"\r\n\r\nwhisper-1'
_OTHERS = (
    b'Content-Disposition: form-data; name="file"; filename="a \\"b\\".wav"\r\n'
    b"Content-Type: audio/wav\r\n\r\nRIFF\0\xff\r\n--",
    b"Content-Disposition: form-data; name=include[]\r\n\r\nlogprobs",
    b"Content-Disposition: form-data; name=stream; filename*=UTF-8''%C3%A9\r\n\r\ntrue",
)


def seeds():
    for parts in ([_MODEL], [*_OTHERS, _MODEL], [_MODEL, _MODEL]):
        yield b"".join(b"--b\r\n%b\r\n" % it for it in parts) + b"--b--\r\n"


def check(data):
    try:
        request = requests.parse_extra(_ENDPOINT, data, "multipart/form-data; boundary=b")
    except ProxyError as error:
        assert error.status == 400
        error.message.encode()
        return
    parts = _parts(request)
    assert [it for name, it in parts if name.lower() == "model"] == [request.model.encode()]
    renamed = _parts(with_fields(request, {"model": "other"}))
    assert renamed == [("model", b"other"), *(it for it in parts if it[0] != "model")]


def _parts(request):
    form = message_from_bytes(f"Content-Type: {request.form_type}\r\n\r\n".encode() + request.body)
    return [
        (it.get_param("name", header="content-disposition"), it.get_payload(decode=True))
        for it in form.get_payload()
    ]
