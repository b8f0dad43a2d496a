package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bounds that keep a map legible and the page small.
const (
	maxMapRows   = 40
	maxMapBlocks = 300
	// Up to largeCells nodes show their utilisation as a number, and up to mediumCells get a map for each resource.
	largeCells, mediumCells = 200, 1200
)

// nodeMap has a cell for each node, in a block for each of the finest domains, in a row for each domain above those.
type nodeMap struct {
	Title, Note string
	// Size is the class that sets that of the cells.
	Size       string
	SomeLackIt bool
	Rows       []*mapPart
}

// mapPart is a row, which has blocks, or a block, which has cells.
type mapPart struct {
	Name   string
	Blocks []*mapPart
	Cells  []mapCell

	sum, nodes int
}

// Utilization is the mean of the nodes that have the resource.
func (p *mapPart) Utilization() string {
	if p.nodes == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f%%", float64(p.sum)/float64(p.nodes))
}

type mapCell struct {
	Node        string
	Utilization int
}

// Class is the cell's shade. Only an idle node has the first, and only a full one the last.
func (c mapCell) Class() string {
	switch {
	case c.Utilization < 0:
		return "none"
	case c.Utilization >= 95:
		return "l6"
	}
	return fmt.Sprint("l", (c.Utilization+19)/20)
}

func nodeMaps(nodes *result.NodeMap) (drawn []*nodeMap) {
	if nodes == nil {
		return nil
	}
	count := len(nodes.Names)
	levels := where(nodes.Topology, func(label result.NodeLabel) bool { return len(label.Values) == count })
	for len(levels) > 0 && countDomains(levels) > min(maxMapBlocks, count/2) {
		levels = levels[:len(levels)-1]
	}
	split := max(0, len(levels)-1)
	for split > 0 && countDomains(levels[:split]) > maxMapRows {
		split--
	}
	for _, resource := range byInterest(nodes.Utilization) {
		percents := nodes.Utilization[resource]
		if len(percents) != count || count == 0 || len(drawn) > 0 && count > mediumCells {
			continue
		}
		m := &nodeMap{Title: "Nodes' utilisation of " + resource, Note: mapNote(nodes, levels), Size: "small", SomeLackIt: slices.Contains(percents, result.NoCapacity)}
		if count <= largeCells {
			m.Size = "large"
		} else if count <= mediumCells {
			m.Size = "medium"
		}
		for i, percent := range percents {
			row := lastPart(&m.Rows, domainOf(levels[:split], i))
			block := lastPart(&row.Blocks, domainOf(levels[split:], i))
			block.Cells = append(block.Cells, mapCell{nodes.Names[i], percent})
			if percent != result.NoCapacity {
				row.sum, row.nodes, block.sum, block.nodes = row.sum+percent, row.nodes+1, block.sum+percent, block.nodes+1
			}
		}
		drawn = append(drawn, m)
	}
	return drawn
}

func mapNote(nodes *result.NodeMap, levels []result.NodeLabel) string {
	note := text.Plural(len(nodes.Names), "node")
	if nodes.Omitted > 0 {
		note = fmt.Sprintf("the first %s of %s", text.Number(len(nodes.Names)), text.Plural(len(nodes.Names)+nodes.Omitted, "node"))
	}
	var labels []string
	for _, level := range levels {
		labels = append(labels, level.Label)
	}
	if labels != nil {
		note += " by " + strings.Join(labels, ", ")
	}
	return note
}

// lastPart starts a new part unless the last has that name. Nodes come sorted by domain.
func lastPart(parts *[]*mapPart, name string) *mapPart {
	if n := len(*parts); n == 0 || (*parts)[n-1].Name != name {
		*parts = append(*parts, &mapPart{Name: name})
	}
	return (*parts)[len(*parts)-1]
}

func domainOf(levels []result.NodeLabel, node int) string {
	var values []string
	for _, level := range levels {
		values = append(values, cmp.Or(level.Values[node], result.Ungrouped))
	}
	return strings.Join(values, " · ")
}

func countDomains(levels []result.NodeLabel) int {
	domains := map[string]bool{}
	for node := range levels[0].Values {
		domains[domainOf(levels, node)] = true
	}
	return len(domains)
}
