"""Debian's servers under their load generators. Each function gives a command that runs until it
is stopped, with a network of its own, in a directory that `nobody` can write."""

from harness.apt import unpacked

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"

NGINX = """daemon off; pid nginx.pid; events {}
http {
    access_log access.log; gzip on; gzip_types *;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server { listen 127.0.0.1:8080; root /usr/share/common-licenses; }
}"""


def with_own_network(script):
    return ["unshare", "--net", "sh", "-c", f"ip link set lo up\n{script}"]


def libraries_of(tree):
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    directories = libraries, *(libraries / name for name in ("blas", "lapack", "pulseaudio"))
    return ":".join(map(str, directories))


def serving(tree, server, first_client, load):
    """Makes the file `loaded` as the load starts."""
    return with_own_network(f"""export LD_LIBRARY_PATH={libraries_of(tree)}
        {server} &
        until {first_client}; do kill -0 $! || exit; sleep 0.1; done
        touch loaded; exec {load}""")


def postgresql():
    tree = unpacked("postgresql", "postgresql-15", "postgresql-client-15")
    programs = f"{NOBODY} {tree}/usr/lib/postgresql/15/bin"
    return serving(
        tree,
        f"{programs}/initdb -NA trust --no-locale data &&"
        f" {programs}/postgres -FD data -k '' -h 127.0.0.1",
        f"{programs}/pgbench -iq -h 127.0.0.1 postgres",
        f"{programs}/pgbench -c4 -T100000 -h 127.0.0.1 postgres",
    )


def nginx():
    tree = unpacked("nginx", "nginx")
    return serving(
        tree,
        f"echo '{NGINX}' >nginx.conf && {tree}/usr/sbin/nginx -p . -c nginx.conf -e stderr",
        "curl -s --noproxy '*' http://127.0.0.1:8080/BSD",
        "wrk -t1 -c8 -d10h -H 'Accept-Encoding: gzip' http://127.0.0.1:8080/BSD",
    )


def redis():
    tree = unpacked("redis", "redis-server", "redis-tools")
    return serving(
        tree,
        f"{tree}/usr/bin/redis-server --bind 127.0.0.1 --save ''",
        f"{tree}/usr/bin/redis-cli ping",
        f"{tree}/usr/bin/redis-benchmark -l -n 5000",
    )
