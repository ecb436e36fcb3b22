#!/usr/bin/env bats
# The HTML report.
load helpers

# assert_report EXPRESSION: a Python condition on the texts and shapes in report.html.
assert_report() {
    "$PYTHON" "$ROOT/tests/parse_html_report.py" report.html >report.json
    assert_json "$1" report.json
}

@test "a small plan's report shows every step and tensor, coloured by cost" {
    echo '[[0, 1], [0, 1]]' >path.json
    assert_success plan -e 'ab,bc,cd->ad' --extents a=40000,b=40000,c=2,d=2 --plan path.json --memory none \
        --device cpu --threads 1 --report=report.html
    assert_report 'sorted(texts["tree text"]) == ["0", "0", "1", "1", "2"]
        and [c["class"] for c in shapes["tree circle"]] == ["h4", "h0"]
        and [r["class"] for r in shapes["cost rect"]] == ["h0", "h4"]
        and float(shapes["cost rect"][0]["height"]) > float(shapes["cost rect"][1]["height"])
        and "Multiply-adds: 2^31.58" in texts["cost title"][0]
        and len(shapes["memory rect"]) == 2 and "measured table" not in shapes'
}

@test "the report lists the sliced modes" {
    echo '{"path": [[0, 1]], "slicing_config": [{"mode": "b", "sliced_extent": 3}]}' >plan.json
    assert_success plan -e 'ab,bc->ac' --extents a=2,b=10,c=2 --plan plan.json --report=report.html
    assert_report 'texts["slices td"] == ["b", "10", "3", "4"]'
}

@test "after a run the report has measured times" {
    assert_success contract -e 'ab,bc,c->a' --extents a=300,b=300,c=300 --random 1 --report=report.html
    assert_report 'len(shapes["measured tr"]) == 3 and float(texts["measured td"][2].split()[0]) > 0
        and "Measured: " in texts["cost title"][0]'
    assert_success contract -e 'ab,bc->ac' --extents a=1000,b=9,c=1000 --random 1 --memory 4M \
        -o streamed.h5 --report=report.html
    assert_report 'float(texts["measured td"][2].split()[0]) > 0'
}

@test "names and labels are escaped" {
    cat >net.json <<'END'
{"tensors": [{"name": "</title><script>", "modes": ["<img src='x'>&amp;\""], "real": [1, 2]},
             {"name": "÷</svg>", "modes": ["<img src='x'>&amp;\""], "real": [3, 4]}]}
END
    assert_success contract net.json --min-slices 2 --report=report.html
    assert_report '{"</title><script>", "÷</svg>"} < set(texts["tree text"])
        and texts["slices td"][0] == "<img src=\x27x\x27>&amp;\x22"'
}

@test "the report stays small at 5,000 tensors, and shows the costliest step" {
    run_python 'ring = [[t, (t + 1) % 5000] for t in range(5000)]
extents = {t: 300 if 2500 <= t < 2503 else 2 for t in range(5000)}
json.dump({"inputs": ring, "output": [], "size_dict": extents}, open("net.json", "w"))'
    assert_success plan net.json --report=report.html
    (($(wc -c <report.html) < 150000))
    assert_report '32 <= len(shapes["tree circle"]) <= 64 and len(shapes["cost rect"]) <= 256
        and shapes["tree circle"][-1]["class"] == "h0"
        and any(r["class"] == "h0" and float(r["width"]) > 3 for r in shapes["cost rect"])'
}

@test "the report is valid with no steps, with empty tensors, and beyond a double's range" {
    assert_success contract -e 'aa->' --extents a=2 --random 1 --report=report.html
    assert_report '"tree svg" not in shapes and "Peak memory" in texts["document th"]'
    assert_success contract -e 'ab,bc->ac' --extents a=2,b=0,c=3 --random 1 --report=report.html
    assert_report 'len(shapes["tree circle"]) == 1'
    run_python 'inputs = [[f"{min(a, b)}-{max(a, b)}" for b in range(80) if b != a] for a in range(80)]
extents = {label: 2 for modes in inputs for label in modes}
json.dump({"inputs": inputs, "output": [], "size_dict": extents}, open("net.json", "w"))'
    assert_success plan net.json --memory none --effort 1 --report=report.html
    assert_report 'any("2^1" in text for text in texts["memory text"])'
}
