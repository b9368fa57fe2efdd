package sqldedup

import (
	"strings"
	"testing"
)

func TestTriggerPrivilegeIsReadFromGrants(t *testing.T) {
	for _, c := range []struct {
		name, grants  string
		literal, want bool
	}{
		{name: "global", grants: "GRANT ALL PRIVILEGES ON *.* TO `u`@`%` WITH GRANT OPTION", want: true},
		{name: "on the database", grants: "GRANT USAGE ON *.* TO `u`@`%`;GRANT SELECT, TRIGGER ON `my_shop`.* TO `u`@`%`", want: true},
		{name: "ANSI quotes", grants: `GRANT TRIGGER ON "my\_shop".* TO "u"@"%"`, want: true},
		{name: "a role", grants: "GRANT SELECT ON `my_shop`.* TO `u`@`%`;GRANT `r` TO `u`@`%`;GRANT TRIGGER ON `my_shop`.* TO `r`", want: true},
		{name: "a pattern", grants: "GRANT TRIGGER ON `m_\\_%`.* TO `u`@`%`", want: true},
		{name: "a pattern that is none", grants: "GRANT TRIGGER ON `my%`.* TO `u`@`%`", literal: true},
		{name: "a pattern that a name overrides", grants: "GRANT SELECT ON `my_shop`.* TO `u`@`%`;GRANT TRIGGER ON `my%`.* TO `u`@`%`"},
		{name: "another database", grants: "GRANT TRIGGER ON `my_shop2`.* TO `u`@`%`;GRANT TRIGGER ON `my.shop`.* TO `u`@`%`"},
		{name: "one table", grants: "GRANT TRIGGER ON `my_shop`.`orders` TO `u`@`%`"},
		{name: "other privileges", grants: "GRANT SELECT, INSERT ON *.* TO `u`@`%`"},
		{name: "partly revoked", grants: "GRANT TRIGGER ON *.* TO `u`@`%`;REVOKE TRIGGER ON `my_shop`.* FROM `u`@`%`", literal: true},
	} {
		if got := grantsTrigger(strings.Split(c.grants, ";"), "my_shop", !c.literal); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
