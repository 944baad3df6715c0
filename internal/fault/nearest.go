package fault

import "strings"

// Nearest returns the choice that is the fewest edits from word, ignoring case,
// or "" if there are no choices.
func Nearest(word string, choices []string) string {
	nearest, least := "", 0
	for _, choice := range choices {
		if d := distance(strings.ToLower(word), strings.ToLower(choice)); nearest == "" || d < least {
			nearest, least = choice, d
		}
	}
	return nearest
}

// distance counts insertions and deletions, so a swap or a changed letter costs
// two. That keeps "tabel" nearer to "tables" than to "type".
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			next := max(common[j], common[j+1])
			if a[i] == b[j] {
				next = diagonal + 1
			}
			diagonal, common[j+1] = common[j+1], next
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
