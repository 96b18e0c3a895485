import time

import pytest

from tests.server.clients import BEARER, TOKEN, Remote, bare_app, ok, upload
from tests.serving import free_port, started
from tests.store.logs import power_csv
from wattline.store.errors import StoreError

PROXIED = {"X-Forwarded-For": "192.0.2.1"}


@pytest.fixture
def guarded(tmp_path):
    return bare_app(tmp_path, token=TOKEN)


def logged_in(app):
    client = app.test_client()
    assert client.get(f"/?token={TOKEN}").status_code == 303
    return client


@pytest.mark.parametrize("host", ["localhost:8050", "127.0.0.1:9", "[::1]:8050", "LOCALHOST"])
def test_loopback_needs_no_login(client, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert client.post("/api/uploads", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example:8050"},
        {
            "Host": "other.example",
            "Origin": "http://other.example",
            "Sec-Fetch-Site": "same-origin",
        },
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "cors"},
    ],
    ids=str,
)
def test_other_websites_read_and_change_nothing(client, headers):
    assert client.get("/api/runs", headers=headers).status_code == 403
    assert client.post("/api/uploads", headers=headers).status_code == 403


def test_a_link_on_another_website_can_be_followed(client):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    assert client.get("/", headers=headers).status_code == 200


def test_another_website_cannot_use_the_cookie(guarded):
    client = logged_in(guarded[0])
    for origin, status in [("http://lab.example:8080", 200), ("http://other.example", 403)]:
        headers = {"Origin": origin, "X-Forwarded-Host": "lab.example"}
        assert client.post("/api/uploads", headers=headers).status_code == status


@pytest.mark.parametrize(
    "settings",
    [{"token": "t"}, {"host": "0.0.0.0"}, {"prefix": "/w"}, {"public_url": "https://lab.example"}],
    ids=str,
)
def test_when_a_token_is_required(tmp_path, settings):
    app, site = bare_app(tmp_path, **settings)
    client = app.test_client()
    assert [client.get(p).status_code for p in ("/", "/api/runs", "/healthz")] == [401, 401, 200]
    assert ok(client.get("/api/runs", headers={"Authorization": f"bearer {site.token}"})) == []
    assert bare_app(tmp_path, **settings)[1].token == site.token


@pytest.mark.parametrize(
    "header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"]
)
def test_a_proxied_request_needs_the_token(client, site, header):
    assert client.get("/api/runs", headers={header: "lab.example"}).status_code == 401
    token = site.token
    ok(client.get("/api/runs", headers={header: "x", "Authorization": f"Bearer {token}"}))


def test_only_the_user_can_read_the_kept_token(tmp_path):
    assert bare_app(tmp_path, prefix="w")[1].token in (tmp_path / "state/token.json").read_text()
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0


def test_the_token_becomes_a_cookie_and_leaves_the_address(guarded):
    client = guarded[0].test_client()
    response = client.get(f"/runs/abc?x=1,2&token={TOKEN}&rows=a%26b+c")
    assert response.location == "/runs/abc?x=1,2&rows=a%26b+c"
    cookie = response.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and TOKEN not in cookie
    assert client.get("/api/runs").status_code == 200


@pytest.mark.parametrize("token", ["", "wrong", "é", TOKEN[:-1]])
def test_a_wrong_token_opens_nothing(guarded, token):
    client = guarded[0].test_client()
    assert client.get("/", query_string={"token": token}).status_code == 401
    assert client.post("/login", data={"token": token}).status_code == 401
    assert client.get("/login").status_code == 401
    assert client.get("/api/runs", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_signing_out_ends_that_login_for_every_process_and_no_other_login(guarded, tmp_path):
    leaving, staying = guarded[0].test_client(), logged_in(guarded[0])
    opened = [leaving.get(f"/?token={TOKEN}") for _ in range(2)]
    copies = [{"Cookie": answer.headers["Set-Cookie"].split(";")[0]} for answer in opened]
    other = bare_app(tmp_path, token=TOKEN)[0].test_client(use_cookies=False)
    assert [other.get("/api/runs", headers=copy).status_code for copy in copies] == [200, 200]
    assert leaving.post("/logout").status_code == 303
    assert [other.get("/api/runs", headers=copy).status_code for copy in copies] == [401, 401]
    assert staying.get("/api/runs").status_code == 200
    renamed = {"Cookie": copies[0]["Cookie"].replace("=", "=0")}
    assert other.get("/api/runs", headers=renamed).status_code == 401


def test_a_new_token_ends_every_login(guarded, tmp_path):
    cookie = guarded[0].test_client().get(f"/?token={TOKEN}").headers["Set-Cookie"].split(";")[0]
    for token, status in ((TOKEN, 200), ("another", 401)):
        client = bare_app(tmp_path, token=token)[0].test_client(use_cookies=False)
        assert client.get("/api/runs", headers={"Cookie": cookie}).status_code == status


@pytest.mark.parametrize(
    ("address", "target"),
    [
        ("/runs/a?x=1", "/runs/a?x=1"),
        ("//other.example", "/other.example"),
        ("/\\other.example", "/%5Cother.example"),
        ("https://other.example", "/https://other.example"),
    ],
)
def test_the_token_form_leads_only_to_this_site(guarded, address, target):
    client = guarded[0].test_client()
    assert client.post("/login", data={"token": TOKEN, "next": address}).location == target
    assert client.get("/").status_code == 200


def test_the_token_page_keeps_text_as_text(guarded):
    page = guarded[0].test_client().post("/login", data={"next": '"><script>'}).text
    assert 'name="token"' in page and "<script>" not in page


def test_a_link_works_until_it_is_revoked_or_expires(guarded, monkeypatch):
    app, site = guarded
    owner, holder = logged_in(app), app.test_client()
    ids = [upload(owner, {"power.csv": power_csv()}) for _ in range(3)]
    lasting, brief = site.links.create(ids[:1], "", None), site.links.create(ids[1:2], "x=1", 60)

    def statuses():
        return [holder.get(f"/api/runs/{run_id}/report").status_code for run_id in ids]

    assert [holder.get(f"/s/{link.secret}").status_code for link in (lasting, brief)] == [200, 200]
    assert statuses() == [200, 200, 403]
    assert site.links.listing() == [brief, lasting]
    monkeypatch.setattr(time, "time", lambda: brief.expires_at + 1)
    assert statuses() == [200, 403, 403]
    site.links.revoke(lasting.secret)
    assert statuses() == [401, 401, 401]
    for link in (lasting, brief):
        response = holder.get(f"/s/{link.secret}")
        assert response.status_code == 410 and "expired or was revoked" in response.text
    site.tidy()
    assert list(site.settings.data_dir.glob("state/links/*")) == []


def test_a_link_from_a_server_with_no_token_is_read_only_through_a_proxy(local, client):
    run_id = upload(client, {"power.csv": power_csv()})
    link = local[1].links.create([run_id], "", None)
    assert client.get(f"/s/{link.secret}", headers=PROXIED).status_code == 200
    assert client.get(f"/api/runs/{run_id}/report", headers=PROXIED).status_code == 200
    assert client.delete(f"/api/runs/{run_id}", headers=PROXIED).status_code == 403


def test_cookies_of_links_do_not_pile_up(guarded):
    app, site = guarded
    run_id, holder = upload(logged_in(app), {"power.csv": power_csv()}), app.test_client()
    for _ in range(45):
        holder.get(f"/s/{site.links.create([run_id], '', None).secret}")
    assert len(holder.get("/healthz").request.cookies) == 40


@pytest.mark.parametrize("asked", [([], None), (["live"], None), (None, 0), (None, float("nan"))])
def test_a_link_needs_stored_runs_and_a_future(site, client, asked):
    run_ids = [upload(client, {"a": b""})] if asked[0] is None else asked[0]
    with pytest.raises(StoreError):
        site.links.create(run_ids, "", asked[1])


def test_a_proxy_may_keep_or_strip_the_prefix(tmp_path):
    port, headers = free_port(), BEARER | {"Origin": "https://lab.example"}
    options = "--port", port, "--token", TOKEN, "--public-url", "https://Lab.example:443/lab/w/"

    def location(path):
        response = Remote(f"http://127.0.0.1:{port}").get(path, allow_redirects=False)
        return response.headers["Location"]

    with started(tmp_path, *options):
        assert location("/lab/w?a=1") == "/lab/w/?a=1"
        for kept in ("/lab/w", ""):
            assert location(f"{kept}/live?token={TOKEN}") == "/lab/w/live"
            client = Remote(f"http://127.0.0.1:{port}{kept}")
            made = ok(client.post("/api/streams", json={"key": "a" * 32}, headers=headers))
            assert made["url"] == f"https://lab.example/lab/w/runs/{made['id']}"


@pytest.mark.parametrize(
    "settings",
    [{"public_url": "lab.example"}, {"prefix": "/a b"}, {"prefix": "../a"}, {"redis": "host"}],
    ids=str,
)
def test_a_bad_address_is_refused_at_the_start(tmp_path, settings):
    with pytest.raises(StoreError, match="Give "):
        bare_app(tmp_path, **settings)


def test_every_answer_carries_the_policy(guarded):
    app = guarded[0]
    app.config["SCRIPT_HASHES"] = ["'sha256-a'", "sha256-b"]
    for path in ("/", "/healthz", "/api/runs"):
        headers = app.test_client().get(path).headers
        assert headers["Content-Security-Policy"].endswith(
            "script-src 'self' 'sha256-a' 'sha256-b'"
        )
        assert headers["X-Content-Type-Options"] == "nosniff"
