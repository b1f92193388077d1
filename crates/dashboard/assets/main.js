// Starts the other scripts. Without them every page still reads, and every form still works.

import { all, keepToast } from "./dom.js";
import { keepDrafts } from "./drafts.js";
import { sendForms } from "./forms.js";
import { stayLive } from "./live.js";
import { reviewChanges } from "./review.js";

// The notice of an action is shown once, and is no part of the page's address.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}
all(document, ".toast").forEach(keepToast);
all(document, ".log > pre").forEach((log) => log.scrollTo(0, log.scrollHeight));

// A page that the browser brings back as it was left may show what is long past.
addEventListener("pageshow", (event) => event.persisted && location.reload());

keepDrafts();
reviewChanges();
sendForms();
void stayLive();
