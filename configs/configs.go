// Package configs holds the example pipelines.
package configs

import _ "embed"

// KafkaToIceberg is the pipeline that the demo starts from.
//
//go:embed kafka-to-iceberg.yaml
var KafkaToIceberg string
