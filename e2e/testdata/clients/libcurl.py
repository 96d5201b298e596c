"""Prints the answer at a URL. The arguments are a build of libcurl, its TLS library, the URL, a User-Agent and an authority."""
import ctypes
import sys

URL, USERAGENT, CAINFO = 10002, 10018, 10065

path, tls_library, url, agent, authority = sys.argv[1:]
curl = ctypes.CDLL(path)
curl.curl_version.restype = ctypes.c_char_p
curl.curl_easy_init.restype = ctypes.c_void_p
version = curl.curl_version().decode()
if tls_library not in version:
    sys.exit(f"{path} is {version}")

handle = ctypes.c_void_p(curl.curl_easy_init())
for option, value in {URL: url, USERAGENT: agent or version.split()[0], CAINFO: authority}.items():
    curl.curl_easy_setopt(handle, option, value.encode())
sys.exit(curl.curl_easy_perform(handle))
