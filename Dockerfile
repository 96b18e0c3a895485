FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements.txt /src/
RUN pip install -r /src/requirements.txt
COPY . /src
RUN pip install --no-deps /src

RUN useradd --create-home --uid 1000 wattline && install -d -m 700 -o wattline -g wattline /data
USER 1000:1000
VOLUME /data

# On this address a token is required. It is kept in /data and printed at each start.
ENV WATTLINE_HOST=0.0.0.0 WATTLINE_PORT=8050 WATTLINE_DATA_DIR=/data
EXPOSE 8050
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['WATTLINE_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["wattline"]
CMD ["serve"]
