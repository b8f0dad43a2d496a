package input

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func valueOf(cell Cell) (any, error) {
	if cell.AmongNumbers() {
		return cell.Number()
	}
	return cell.Text(), nil
}

// readTable writes each row's time and its values in the columns team and minutes.
func readTable(text string) (string, error) {
	table, err := ParseTable("t.csv", []byte(text), "at")
	if err != nil {
		return "", err
	}
	var rows []string
	for _, row := range table.Rows {
		cells := []string{row.At.String()}
		for _, name := range []string{"team", "run_minutes"} {
			column, err := table.Column(name)
			if err != nil {
				return "", err
			}
			if column == nil {
				continue
			}
			value, err := valueOf(Cell{column, row})
			if err != nil {
				return "", err
			}
			cells = append(cells, fmt.Sprintf("%#v", value))
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return strings.Join(rows, "|"), nil
}

var savedTables = map[string]string{
	"clean":                  "at,team,run_minutes\n0,a,4.5\n30,b,1250\n90,a,2\n",
	"semicolons":             "at;team;run_minutes\n0;a;4,5\n30;b;1.250\n90;a;2\n",
	"semicolons and points":  "at;team;run_minutes\n0;a;4.5\n30;b;1,250\n90;a;2\n",
	"tabs and a gap":         "at\tnote\tteam\trun_minutes\n0\t\ta\t4.5\n30\tx, y\tb\t1250\n90\t\ta\t2",
	"spaces in numbers":      "at;team;run_minutes\n0;a;4,5\n30;b;1\u00a0250,0\n90;a;2E+00\n",
	"title and empty rows":   "\uFEFFsep=,\r\nJobs, 5\" disks,,\r\n,,\r\nat,team,run_minutes,\r\n0,a,4.5,\r\n  \r\n30,b,1250,\r\n,,,\r\n90,a,2,\r\n,,,\r\n",
	"padded and quoted":      " AT , Team ,\"Run\nminutes\"\n 0 , \"a\", 4.5\n\"30\",b\u00a0,\"1,250\"\n90,\" a \",2.0\n",
	"unsorted":               "run_minutes,team,at\n2,a,1090\n4.5,a,1000\n1250,b,1030\n",
	"unused dirty column":    ",at,team,run_minutes,end\n0,0,a,4.5,1\n1,30,b,1250,n/a\n2,90,a,2,3\n",
	"unix time":              "at,team,run_minutes\n1709283600.1,a,4.5\n1709283630.1,b,1250\n1709283690.1,a,2\n",
	"zones":                  "at,team,run_minutes\n2024-03-01T09:00:00Z,a,4.5\n2024-03-01 14:30:30+05:30,b,1250\n2024-03-01T04:01:30.000-0500,a,2\n",
	"month first":            "at,team,run_minutes\n3/12/2024 11:59 pm,a,4.5\n3/12/2024 11:59:30\u202fPM,b,1250\n3/13/2024 12:00:30 AM,a,2\n",
	"day first":              "at,team,run_minutes\n12/03/2024 23:59,a,4.5\n12/03/2024 23:59:30,b,1250\n13/03/2024 00:00:30,a,2\n",
	"dotted dates":           "at;team;run_minutes\n01.02.2024;a;4,5\n01.02.2024 00:00:30;b;1250\n01.02.2024 00:01:30;a;2\n",
	"month names":            "at;team;run_minutes\nMar 1, 2024 9:00;a;4,5\n1-Mar-2024 9:00:30;b;1250\n1 March 2024 9:01:30;a;2\n",
	"bars":                   "team|at|run_minutes|\na|0|4.5|\nb|30|1250|\na|90|2|\n",
	"tabs and commas":        "at\tteam\trun_minutes\n0\ta\t4,5\n30\tb\t1.250\n90\ta\t2\n",
	"short years":            "at,team,run_minutes\n3/12/26 23:59,a,4.5\n3/12/26 23:59:30,b,1250\n3/13/26 0:00:30,a,2\n",
	"short years, day first": "at,team,run_minutes\n13/03/26 23:59,a,4.5\n13/03/26 23:59:30,b,1250\n14/03/26 0:00:30,a,2\n",
	"short years first":      "at,team,run_minutes\n26-03-02 23:59,a,4.5\n26-03-02 23:59:30,b,1250\n26-03-03 0:00:30,a,2\n",
	"one ambiguous day":      "at,team,run_minutes\n3/2/2026 9:00,a,4.5\n3/2/2026 9:00:30,b,1250\n3/2/2026 9:01:30,a,2\n",
	"digits alone":           "at,team,run_minutes\n20260331235900,a,4.5\n20260331235930,b,1250\n20260401000030,a,2\n",
	"ctime":                  "at,team,run_minutes\nMon Mar  2 09:00:00 2026,a,4.5\nMon Mar  2 09:00:30 2026,b,1250\nMon Mar  2 09:01:30 2026,a,2\n",
	"half days":              "at,team,run_minutes\n11:59 AM,a,4.5\n11:59:30\u202fam,b,1250\n12:00:30PM,a,2\n",
	"days and clock":         "at,team,run_minutes\n23:59:00,a,4.5\n23:59:30,b,1250\n1-00:00:30,a,2\n",
	"clock":                  "at,team,run_minutes\n9:59:30,a,4.5\n10:00:00,b,1250\n10:01:00,a,2\n",
}

func TestATableAsSavedGivesTheCleanResult(t *testing.T) {
	const want = `0s "a" 4.5|30s "b" 1250|1m30s "a" 2`
	for name, text := range savedTables {
		if got, err := readTable(text); got != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestTableValues(t *testing.T) {
	for text, want := range map[string]string{
		"at\n45352\n60000":                     "0s|4h4m8s",
		"at\n39600\n43200":                     "0s|1h0m0s",
		"at\n0\n45352\n45354":                  "0s|12h35m52s|12h35m54s",
		"at\n1709283600\n1709283660":           "0s|1m0s",
		"at\n5\n6.5":                           "0s|1.5s",
		"at,team\n0,1.234":                     "0s 1.234",
		"at;team\n0;0,125":                     "0s 0.125",
		"at,team\n0,007\n0,12":                 `0s "007"|0s "12"`,
		"at,team\n0,9007199254740993":          `0s "9007199254740993"`,
		"at,team\n0,1\n0,2\n0,500m":            `0s "1"|0s "2"|0s "500m"`,
		"at,team\n0,x\n0,y\n0,7":               `0s "x"|0s "y"|0s "7"`,
		"at,team\n0,4\n60,4\n60,8":             "0s 4|1m0s 4|1m0s 8",
		"at,team\n0,a\n1,b\n5,sum":             `0s "a"|1s "b"|5s "sum"`,
		"at,team\n0,a\n1,max\n2,b\n3,c\n3,max": `0s "a"|1s "max"|2s "b"|3s "c"|3s "max"`,
		"id,at\n0,0\n1,10\n2,20\n3,30":         "0s|10s|20s|30s",
		"at\n20240302\n20240399":               "0s|1m37s",
		"at,team\n1,c\n0,b\n1,a":               `0s "b"|1s "c"|1s "a"`,
		"at,team,Team\n0,exact,other\n1,x,y\n": `0s "exact"|1s "x"`,
	} {
		if got, err := readTable(text); got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

var badTables = map[string]string{
	"":                                                     "t.csv: the file is empty",
	"at,team\n,\n":                                         "t.csv:1:1: there are no rows",
	"ta,team\n0,a":                                         `no header names the column "at"; did you mean "ta"`,
	"Jobs\nwhen;team\n0;a":                                 "the likeliest has when, team",
	"at,team,team\n0,a,b":                                  `"team" could be column 2 or column 3`,
	"5,a\nat,team\n0,a":                                    `t.csv:1:1: row 1, column "at": this looks like data`,
	"Jobs\n\nat,team\n0,a\n1,a,5":                          `t.csv:5:3: row 5, which starts with "1", has 3 cells, and the header names 2 columns`,
	"at,team\n0,a\n1":                                      "row 3, which starts with \"1\", has 1 cell,",
	"at,team\n0,\"a\n1,b\n":                                "t.csv:2:1: row 2: extraneous or missing",
	"at;team\n0;4\n1;1.234":                                `t.csv:3:2: row 3, column "team": "1.234" could be 1.234 or 1234`,
	"at;team\n0;4\n1,234;4":                                `row 3, column "at": "1,234" could be 1.234 or 1234`,
	"at;team\n0;1.5\n0;1.5\n0;2,5":                         `row 4, column "team": "2,5" has another decimal separator`,
	"at,team\n0,4\n0,n/a\n0,4":                             `row 3, column "team": "n/a" is not a number`,
	"at,team\n0,4\n0,NaN":                                  `"NaN" is not a number`,
	"at,team\n0,4\n0,-":                                    `"-" is not a number`,
	"at,team\n0,\n0,4":                                     `row 2, column "team": the cell is empty`,
	"at,team\n0,a\n,b":                                     `row 3, column "at": the cell is empty`,
	"at,team\ns,name\n0,a":                                 `row 2, column "at": "s" is neither seconds nor a timestamp`,
	"at,team\n0,a\n1,a\nTotal,":                            `row 4, column "at": this looks like a row of totals`,
	"team,at\na,10\nb,20\nGrand Total,30":                  `row 4, column "team": this looks like a row of totals`,
	"team,at\na,10\nb,20\n,30":                             `row 4, column "team": this looks like a row of totals`,
	"team,at\nTotal,30\na,10\nb,20":                        `row 2, column "team": this looks like a row of totals`,
	"team,at\na,0\nb,10\nc,30\nAverage,13.33":              `row 5, column "team": this looks like a row of totals or averages`,
	"team,at,n\na,0,3\nb,10,2\nc,30,1\nMax,30,3":           `row 5, column "team": this looks like a row of totals`,
	"team,at\na,5\na,10\na Total,15\nb,20\nb,25":           `row 4, column "team": this looks like a row of totals`,
	"team,at,n\na,1,1\nb,2,1\nc,3,1\nd,4,1\nAll,10,4":      `row 6, column "team": this looks like a row of totals`,
	"at,run_minutes,note\n0,4,\n1,4,5,\n2,3,x":             `row 3, which starts with "1", has 4 cells, and other rows have 3`,
	"at,team,a,b\n0,x,1,2\n1,3,4,\n2,y,1,2\n3,z,1,2":       `row 3, column "team": "3" is unlike the rest of its column`,
	"at,team,a,b\n0,x,1,\n1,Lee,J,4\n2,y,1,\n3,z,1,":       `row 3, column "a": "J" is unlike the rest of its column`,
	"team,at\na,10\nb,20\nTotal jobs,30":                   "a row of totals",
	"team,at\na,10\nMax,5\nb,20\nTotal,35":                 `row 5, column "team": this looks like a row of totals`,
	"team,at,t\na,1,0:40:00\nb,2,0:30:00\nTotal,2,1:10:00": "a row of totals",
	"at\n3/2/26\n3/3/26":                                   `row 2, column "at": "3/2/26" could be on 2 March 2026 or on 3 February 2026`,
	"JobID|at\n7|0\n7.batch|0":                             "export with sacct -X",
	"at\tteam\n0\t1,5\n1.200\t2,5":                         `row 3, column "at": "1.200" could be 1.2 or 1200`,
	"at\n20240302\n20240401":                               `"20240302" could be seconds or a date`,
	"at\n240302\n240401":                                   "could be seconds or a date",
	"at\n085930\n090030":                                   "could be seconds or a time of day",
	"at\n9:00\n9:05":                                       `"9:00" could be hours and minutes, or minutes and seconds`,
	"at\n9:00 AM\n9:05:00":                                 "in the form that the first row has",
	"at\n1/2/26\n1/3/26":                                   "could be on 3 January 2026 or on 1 March 2026",
	"at\n0\n-1":                                            `"-1" is negative`,
	"at\n1709283600000":                                    "too large for seconds",
	"at\n45352\n45354":                                     "a spreadsheet's number for a date",
	"at\n45352.375\n45352.5":                               "a spreadsheet's number for a date",
	"at\n1709283600\n0":                                    `row 2, column "at": "1709283600" is more than the limit of a year after "0" in row 3`,
	"at\n01/01/2024\n01/02/2024":                           `row 3, column "at": "01/02/2024" could be on 2 January 2024 or on 1 February 2024`,
	"at\n13/01/2024\n01/13/2024":                           `row 3, column "at": "01/13/2024" is not a timestamp like those above`,
	"at\n2024-01-01 9:00\n60":                              `"60" is not a timestamp`,
	"at\n2024-01-01 9:00 EST":                              "neither seconds nor a timestamp",
	"at\n2024-01-01 9:00Z\n2024-01-01 9:01":                "has a time zone",
	"at\n23:59:00\n00:01:00":                               "add the dates",
	"at\n" + strings.Repeat("1\n", maxRows+1):              "more than the limit of 1,000,000 rows",
}

func TestTableProblems(t *testing.T) {
	for text, want := range badTables {
		if got, err := readTable(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %.80s, %v; want %s", text, got, err, want)
		}
	}
}

// FuzzTable requires ordered times from zero, one type in each column, and errors that name the file.
func FuzzTable(f *testing.F) {
	for _, text := range savedTables {
		f.Add(text)
	}
	for text := range badTables {
		f.Add(text[:min(len(text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		table, err := ParseTable("t.csv", []byte(text), "at")
		if err != nil {
			if problems, ok := errors.AsType[Problems](err); !ok || problems[0].File != "t.csv" {
				t.Fatal(err)
			}
			return
		}
		for i, row := range table.Rows {
			if i == 0 && row.At != 0 || i > 0 && row.At < table.Rows[i-1].At || row.At > maxTableSpan {
				t.Fatalf("row %d is at %s", row.Line, row.At)
			}
		}
		for _, column := range table.Columns {
			kinds := map[string]bool{}
			for _, row := range table.Rows {
				_, _ = Cell{column, row}.Time()
				_, _ = Cell{column, row}.Duration()
				if value, err := valueOf(Cell{column, row}); err == nil {
					kinds[fmt.Sprintf("%T", value)] = true
				}
			}
			if len(kinds) > 1 {
				t.Fatalf("column %q holds %v", column.Name, kinds)
			}
		}
	})
}
