from grafana.generate.dashboard import FILE, render

FILE.write_text(render(), encoding="utf-8")
