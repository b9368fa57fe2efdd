package deadletter

import "testing"

func FuzzRefSurvivesItsText(f *testing.F) {
	for _, text := range []string{"0:0", "3:007", "7", "-1:2", "1:2:3", "2147483648:1", "1:9223372036854775808"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseRef(text)
		if err != nil {
			return
		}
		if again, err := ParseRef(ref.String()); err != nil || again != ref || ref.Partition < 0 || ref.Offset < 0 {
			t.Errorf("%q is read as %v, and that as %v, %v", text, ref, again, err)
		}
	})
}
