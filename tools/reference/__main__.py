from pathlib import Path

from tools.reference import generated_files

root = Path(__file__).resolve().parents[2]
files = generated_files()
for stale in (root / "schemas").rglob("*.json"):
    stale.unlink()
for name, text in files.items():
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)
print(f"Wrote {len(files)} files.")
