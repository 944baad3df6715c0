package testenv

// Kcat has kcat, which produces and consumes through librdkafka.
var Kcat = &Tool{name: "kcat", probe: []string{"kcat", "-V"}, version: `librdkafka [12]\.`, debian: []string{"kcat"}}
