// Package interop runs ActiveMQ's own Java clients against the spillway binary,
// and against ActiveMQ, which shows that what they expect is so. Its tests have
// the build tag interop.
//
//	make interop      # every client on Spillway, and the newest on ActiveMQ
//	make compare-jms  # one Java program's speed on both
//
// The cases are in java/, and each is reported as a subtest. After `make jms`,
// which compiles them:
//
//	go test -tags interop ./bench/interop -run Spillway/5.7 -cases 'Acks_|xa'
//	go test -tags interop ./bench/interop -full  # full sizes, and every client on ActiveMQ
package interop
