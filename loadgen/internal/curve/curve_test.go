package curve

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestOneCurveAsPeopleSaveIt(t *testing.T) {
	want := []Point{{0, 100}, {time.Minute, 1500}, {2 * time.Minute, 20.5}}
	for name, text := range map[string]string{
		"Grafana":           "\"Time\",\"orders\"\n2027-01-04 23:59:00,100\n2027-01-05 00:00:00,1500\n2027-01-05 00:01:00,20.5\n",
		"Grafana for Excel": "\ufeffsep=,\r\n\"Time\",\"orders\"\r\n1799106000000,100 req/s\r\n1799106030000,\r\n1799106060000,1.50K req/s\r\n1799106120000,20.5 req/s\r\n",
		"German":            "Verkauf\n\nZeit;Rate\n14.01.2027 12:00;100\n;\n14.01.2027 12:01;1.500\n14.01.2027 12:02;20,5\nSumme;1620,5\n",
		"American":          "rate,when\n100,1/4/2027 11:59 AM\n\"1,500\",1/4/2027 12:00 PM\n20.5,1/4/2027 12:01 PM",
		"no header":         "0\t100\n60\t1500\n120\t20.5\n",
		"minutes":           "minute,orders per minute\n0,6000\n1,90000\n2,1230\n",
		"clock only":        "t,r\n23:59:00,100\n0:00:00,1500\n0:01:00,20.5\n",
		"newest first":      "time,rate\n2027-01-04T13:02:00+01:00,20.5\n2027-01-04T12:01:00Z,1500\n2027-01-04T12:00:00.000Z,100\n",
		"serial dates":      "time,rate\n46391.5,100\n46391.500694444,1500\n46391.501388889,20.5\n",
		"an index":          ",time,rate\n0,\"Jan 4, 2027 12:00\",100\n1,\"Jan 4, 2027 12:01\",1500\n2,\"Jan 4, 2027 12:02\",20.5\n",
	} {
		if got, err := Read(strings.NewReader(text), ""); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestWhatIsAmbiguousOrWrongIsNamed(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                       "at least two rows",
		"t;r\n0;1.500\n1;2.500\n":                `line 2: "1.500" could be 1.5 or 1500`,
		"t,r\n1/2/2027 23:00,1\n2/2/2027 0:00,2": "line 3: \"2/2/2027 0:00\" could have its day or its month first",
		"t,a,b\n0,1,2\n1,3,4\n":                  `several columns of numbers ("a", "b")`,
		"t,r\n0,1\n1,lots\n2,3\n":                `line 3: "lots" is not a rate`,
		"t,r\n0,1\n1,-4\n2,3\n":                  `line 3: "-4" is not a rate`,
		"t,r\n12:00,1\nnoon,2\n12:02,3\n":        `line 3: "noon" is not a time`,
		"t,r\n12:00,1\n12:00,2\n12:01,3\n":       "has another rate on line 2",
		"t,r\n0,100\n1,1,500\n":                  "line 3 has more numbers",
	} {
		if got, err := Read(strings.NewReader(text), ""); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, cause)
		}
	}
}

func TestAColumnIsChosenByName(t *testing.T) {
	if got, err := Read(strings.NewReader("t,EU,US\n0,1,2\n1,3,4\n"), "us"); err != nil || got[1].Rate != 4 {
		t.Fatalf("got %v, %v", got, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("Time;r\n4.1.2027 12:00;1,5K\n4.1.2027 12:01;2\n")
	f.Fuzz(func(t *testing.T, text string) {
		points, err := Read(strings.NewReader(text), "")
		if err == nil && (len(points) < 2 || points[0].At != 0) {
			t.Fatalf("got %v", points)
		}
	})
}
