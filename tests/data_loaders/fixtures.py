"""A small file of each format, made up for these tests. Each takes its number of polls."""

import json
import struct
from datetime import datetime, timedelta

from wattline.data_loaders.formats.tfrecords import checksum

START = datetime(2025, 3, 14, 23, 59, 50)
START_S = 1_741_996_790.0
RECORDER_HEADER = (
    "time,host,gpu,uuid,name,power_w,memory_mib,utilization_pct,temperature_c,sm_clock_mhz,"
    "throttle,power_limit_w,memory_total_mib,energy_counter_j,after_gap"
)


def at(seconds):
    return START + timedelta(seconds=seconds)


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def polls(count, gpus=2):
    """(poll, gpu, watts) for each sample."""
    return [(i, gpu, 100 + 100 * gpu + i % 7) for i in range(count) for gpu in range(gpus)]


def marker_csv(count=6):
    rows = ["gpu_id,timestamp,power,memory,record_step", f"-1,{at(0)},-1.0,-1.0,job_start"]
    for i, gpu, watts in polls(count):
        name = "eval_batch" if i % 3 == 2 else "train_step"
        rows.append(f"{gpu},{at(i + 0.25)},{watts}.5,{2000 + i}.0,__unset__")
        rows.append(f"-1,{at(i + 0.5 * gpu)},-1.0,-1.0,{name}_{'end' if gpu else 'start'}")
    return lines(*rows)


def shared_markers(count=6):
    """Two processes append, and the second is half a second late."""
    rows = ["time,marker"]
    for i in range(count):
        now_s = START_S + i
        rows += [f"{now_s + 0.5},train_end", f"{now_s},train_start", f"{now_s + 0.6},forward"]
    return lines(*rows)


def phase_per_row(count=6):
    rows = [f"{gpu},{at(i)},{w},9,{('train', 'eval')[i // 2 % 2]}" for i, gpu, w in polls(count)]
    return lines("gpu_id,timestamp,power,memory,record_step", *rows)


def smi_csv(count=6):
    """With no index, and with the header printed again halfway."""
    header = "timestamp, power.draw [W], memory.used [MiB], utilization.gpu [%]"
    rows = [
        f"{at(i + gpu / 100):%Y/%m/%d %H:%M:%S.%f}"[:-3] + f", {watts}.25 W, {500 + gpu} MiB, 9 %"
        for i, gpu, watts in polls(count)
    ]
    return lines(header, *rows[: count // 2 * 2], header, *rows[count // 2 * 2 :])


def smi_bare(count=6):
    return lines(*(f"{gpu}, {watts}.25 W, {500 + i} MiB" for i, gpu, watts in polls(count)))


def recording(count=6):
    rows = [
        f"{at(i):%Y-%m-%dT%H:%M:%S}.000+02:00,node1,{gpu},"
        + (f"GPU-{gpu}a,Simulated A100," if i == 0 else ",,")
        + f"{watts},1000,50,60,1400,4,"
        + ("400,81920," if i == 0 else ",,")
        + f"{i * watts},{'1' if i == 3 else ''}"
        for i, gpu, watts in polls(count)
    ]
    return lines(RECORDER_HEADER, *rows)


def european(count=6):
    rows = [f"{at(i):%d.%m.%Y};{at(i):%H:%M:%S};{watts},5" for i, _, watts in polls(count, 1)]
    return lines("Power log;;", ";;", "Date;Time;GPU Power (W)", *rows)


def long_form(count=6):
    rows = [
        f"{START_S + i},{gpu},{field},{value}"
        for i, gpu, watts in polls(count)
        for field, value in (("DCGM_FI_DEV_POWER_USAGE", watts), ("DCGM_FI_DEV_FB_USED", 700))
    ]
    return lines("timestamp,gpu,metric,value", *rows)


def rocm_smi(count=6):
    header = (
        "device,Temperature (Sensor edge) (C),Average Graphics Package Power (W),GPU use (%),"
        "GPU memory use (%),VRAM Total Memory (B),VRAM Total Used Memory (B)"
    )
    rows = []
    for i, gpu, watts in polls(count):
        rows += [] if gpu else ["", f"{at(i):%a %b %d %H:%M:%S %Y}", header]
        rows.append(f"card{gpu},40.0,{watts}.0,80,12,{2**34},{2**30}")
    return lines(*rows)


def lightning_csv(count=6):
    rows = [
        f"{i // 3},{i * 10},{'' if i % 3 == 2 else 1 / (i + 1)},{0.5 if i % 3 == 2 else ''}"
        for i in range(count)
    ]
    return lines("epoch,step,train_loss_step,val_loss", *rows)


def json_lines(count=6):
    rows = [{"time": START_S + i, "step": i, "rank": 0, "loss": 1 / (i + 1)} for i in range(count)]
    rows[-1] |= {"eval/auc": 0.8, "epoch": 1}
    return lines(*map(json.dumps, rows))


def wandb_events(count=6):
    keys = {"gpu": 70, "memory": 30, "memoryAllocated": 55.5, "powerPercent": 40}
    rows = [
        {f"system.gpu.{gpu}.{key}": value for gpu in (0, 1) for key, value in keys.items()}
        | {f"system.gpu.{gpu}.powerWatts": 100 + 100 * gpu + i % 7 for gpu in (0, 1)}
        | {"system.gpu.process.0.powerWatts": 1, "system.memory": 12.5, "system.cpu": 3}
        | {"_wandb": True, "_timestamp": START_S + i, "_runtime": i}
        for i in range(count)
    ]
    return lines(*map(json.dumps, rows))


def trainer_state(count=6):
    history = [{"epoch": i / 4, "loss": 1 / (i + 1), "step": 10 * i} for i in range(count)]
    history.append({"epoch": 9.0, "eval_loss": 0.4, "eval_runtime": 2.5, "step": 10 * count})
    history.append({"step": 10 * count, "train_loss": 0.9, "train_runtime": 99.0})
    return json.dumps({"best_metric": 0.4, "log_history": history, "max_steps": 60}, indent=2)


def dmon(count=6):
    rows = [f" {at(i):%H:%M:%S}  {gpu:4}  {w:4}    7  900    -" for i, gpu, w in polls(count)]
    return lines("#Time  gpu  pwr  mem  fb  gtemp", "#HH:MM:SS  Idx  W  %  MB  C", *rows)


def dcgmi_dmon(count=6):
    rows = [f"{START_S + i} GPU {gpu}  {w}.000  {i * 1000:9}  700" for i, gpu, w in polls(count)]
    return lines(f"{START_S} #Entity  POWER  TOTEC  FBUSD", f"{START_S} ID  W  mJ", *rows)


def smi_tables(count=6):
    rows = []
    for i, gpu, watts in polls(count):
        if not gpu:
            rows += [f"{at(i):%a %b %d %H:%M:%S %Y}", "+-----+", "| NVIDIA-SMI 550.1   Driver |"]
        rows += [
            f"|   {gpu}  Made Up 80GB        On  |   00000000:0{gpu}:00.0 Off |       0 |",
            f"| N/A   41C    P0    {watts}W /  300W |   700MiB /  8192MiB |  55%   Default |",
            "+-----+",
        ]
        rows += ["|    0   N/A  N/A   4242      C   python      650MiB |"] * gpu
    return lines(*rows)


def smi_report(count=6):
    rows = []
    for i, gpu, watts in polls(count):
        if not gpu:
            rows += ["", "=====NVSMI LOG=====", "", f"Timestamp    : {at(i):%a %b %d %X %Y}"]
        rows += [
            f"GPU 00000000:0{gpu}:00.0",
            *("    FB Memory Usage", "        Used      : 700 MiB"),
            *("    BAR1 Memory Usage", "        Used      : 2 MiB"),
            *("    GPU Power Readings", f"        Power Draw      : {watts}.00 W"),
            *("    Module Power Readings", "        Power Draw      : 999.00 W"),
        ]
    return lines(*rows)


def tegrastats(count=6):
    rows = [
        f"{at(i):%m-%d-%Y %H:%M:%S} RAM 900/4000MB (lfb 9x4MB) CPU [9%@1200] GR3D_FREQ 40%@600 "
        f"GPU@38.5C VDD_IN 9000mW/9000mW VDD_GPU_SOC {watts * 10}mW/1111mW"
        for i, _, watts in polls(count, 1)
    ]
    return lines(*rows)


def labelled(count=6):
    rows = [
        f"{at(i)} - INFO - GPU {gpu}: Power: {watts}.0 W, Power Limit: 300 W, Memory: 700 MiB"
        for i, gpu, watts in polls(count)
    ]
    return lines(*rows)


def monitor_blocks(count=6):
    rows = []
    for i, gpu, watts in polls(count):
        rows += [] if gpu else ["", f"--- {at(i)} ---", "CPU", "  Power: 55.0 W"]
        rows += [f"GPU {gpu}: Made Up A1 80GB", f"  Power Draw: {watts} W / 300 W"]
        rows += ["  Memory: 700/8192 MiB (8.5%)", "  Utilization: 55%"]
    return lines(*rows)


def rocm_table(count=6):
    rows = []
    for i, gpu, watts in polls(count):
        if not gpu:
            rows += [f"{at(i):%a %b %d %X %Y}", "==== ROCm System Management Interface ===="]
            rows += ["Device  [Model : Revision]  Temp  Power  Partitions  SCLK  PwrCap  GPU%"]
            rows += ["        Name (20 chars)  (Junction)  (Socket)  (Mem, Compute)", "=" * 40]
        rows.append(f"{gpu}  [0x1234 : 0x00]  35.0°C  {watts}.0W  NPS1, SPX  132Mhz  300.0W  9%")
    return lines(*rows)


def rocm_json(count=6):
    rows = []
    for i in range(count):
        cards = {
            f"card{gpu}": {
                "Current Socket Graphics Package Power (W)": f"{100 + 100 * gpu + i % 7}.0",
                "Max Graphics Package Power (W)": "300.0",
                "VRAM Total Used Memory (B)": str(700 * 2**20),
            }
            for gpu in (0, 1)
        }
        rows += [str(int(START_S) + i), json.dumps(cards | {"system": {"Driver version": "6"}})]
    return lines(*rows)


def amd_monitor(count=6):
    rows = [
        f"{START_S + i:.0f}  {gpu}  0  {watts} W  40 °C  N/A  900 MHz  9 %  700 MB  8192 MB"
        for i, gpu, watts in polls(count)
    ]
    return lines(
        "TIMESTAMP  GPU  XCP  POWER  GPU_T  MEM_T  GFX_CLK  GFX%  VRAM_USED  VRAM_TOTAL", *rows
    )


def gpustat(count=6):
    rows = []
    for i, gpu, watts in polls(count):
        rows += [] if gpu else [f"host-1   {at(i):%a %b %d %X %Y}  550.1.2"]
        rows.append(
            f"[{gpu}] A1 80GB | 40°C,  30 %,  55 %,  {watts} |   700 / 8192 MB | user-a(9M)"
        )
    return lines(*rows)


def gpustat_json(count=6):
    documents = [
        {
            "query_time": at(i).isoformat(),
            "gpus": [
                {"index": gpu, "power.draw": 100 + 100 * gpu + i % 7, "memory.used": 700}
                | {"processes": [{"gpu_memory_usage": 9}]}
                for gpu in (0, 1)
            ],
        }
        for i in range(count)
    ]
    return lines(*(json.dumps(document, indent=4) for document in documents))


def smi_xml(count=6):
    rows = []
    for i, gpu, watts in polls(count):
        if not gpu:
            rows += ["<nvidia_smi_log>", f"<timestamp>{at(i):%a %b %d %X %Y}</timestamp>"]
        rows += [
            f'<gpu id="00000000:0{gpu}:00.0"><mig_devices><mig_device>',
            "<fb_memory_usage><used>2 MiB</used></fb_memory_usage></mig_device></mig_devices>",
            *("<fb_memory_usage>", "<used>700 MiB</used>", "</fb_memory_usage>", "<processes/>"),
            "<gpu_power_readings><average_power_draw>N/A</average_power_draw>",
            f"<instant_power_draw>{watts}.00 W</instant_power_draw></gpu_power_readings>",
            "<module_power_readings><power_draw>999 W</power_draw></module_power_readings></gpu>",
        ]
        rows += ["</nvidia_smi_log>"] * gpu
    return lines(*rows)


def boxes(count=6):
    rows = []
    for i in range(count):
        cells = [("rollout/", ""), ("   ep_rew_mean", i / 2), ("time/", ""), ("   fps", 900)]
        cells += [("   total_timesteps", 64 * (i + 1)), ("eval/", ""), ("   mean_reward", -i)]
        rows += ["-" * 34, *(f"| {key:<19} | {value:<8} |" for key, value in cells), "-" * 34]
    return lines("Using cuda device", *rows)


def _field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def tf_record(tag, value, step, as_tensor=False):
    number = struct.pack("<f", value)
    held = _field(8, b"\x08\x01" + _field(4, number)) if as_tensor else b"\x15" + number
    event = b"\x09" + struct.pack("<d", START_S + step) + bytes([0x10, step % 128])
    event += _field(5, _field(1, _field(1, tag.encode()) + held))
    length = struct.pack("<Q", len(event))
    return length + checksum(length) + event + checksum(event)


def tfevents(count=6):
    return b"".join(tf_record("loss", 1 / 2 ** (i % 9), i, i % 2) for i in range(count))


def carbontracker(count):
    """Epochs of 60 s on two GPUs, at 100 and 200 W plus the epoch's number."""
    return lines(
        f"{at(0):%F %T} - carbontracker version 2.1.0",
        *(
            f"{at(60 * n + 60):%F %T} - {text}"
            for n in range(count)
            for text in (
                f"Epoch {n + 1}:",
                "Duration: 0:01:00.00",
                f"Average power usage (W) for gpu: [{100 + n}.\n {200 + n}.]",
                "Average power usage (W) for cpu: 50.5",
            )
        ),
    )


def nvitop(count):
    """Means since the start, of a GPU that draws 100 W and then 20 W more each minute."""
    return lines(
        "run/cuda:0 (gpu:3)/power_usage (W)/mean,run/duration (s),run/timestamp",
        *(f"{100 + 10 * n},{60 * n + 60},{1_750_000_060 + 60 * n}" for n in range(count)),
    )


def perf_intervals(count):
    return lines(
        *(
            f"{n + 1:6}.000000000 S{socket} 1 {40 + n % 7:10}.25 Joules power/energy-{event}/"
            for n in range(count)
            for socket in (0, 1)
            for event in ("pkg", "ram")
        )
    )


def rapl_counters(count):
    rows = (f"{at(n)},{n * 50_000_000 % 2**32},{5 + n % 3}.5" for n in range(count))
    return lines("time,package_energy_uj,dram_power_w", *rows)


EVERY = [
    marker_csv, shared_markers, phase_per_row, smi_csv, smi_bare, recording, european, long_form,
    rocm_smi, lightning_csv, json_lines, wandb_events, trainer_state, dmon, dcgmi_dmon, smi_tables,
    smi_report, tegrastats, labelled, boxes, tfevents, monitor_blocks, rocm_table, rocm_json,
    amd_monitor, gpustat, gpustat_json, smi_xml, carbontracker, nvitop, perf_intervals,
    rapl_counters,
]  # fmt: skip


def as_bytes(fixture, count=6):
    data = fixture(count)
    return data if isinstance(data, bytes) else data.encode()
